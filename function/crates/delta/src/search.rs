//! Finding the table's rows that have given keys.
//!
//! Files and row groups are first ruled out by their bounds. Of the rest, only the key columns are
//! read, and then the other columns of only the rows that match.

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use foldhash::HashMap;
use landfall_base::error::Result;
use landfall_base::memory::Reservation;
use landfall_rows::schema::Schema;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::data_file::{Allowance, DataFile, Fault, Part, RowGroup};
use crate::key_bounds::KeyValues;
use crate::scan::LiveFile;
use crate::{Edit, Reader, RowPlace};

/// Distinct keys, none of them null. With no columns, there is one key, which every row has.
pub struct Keys {
    /// Indices in the table's schema.
    columns: Vec<usize>,
    converter: RowConverter,
    /// For each encoded key, its place among those given.
    places: HashMap<Box<[u8]>, u32>,
    values: KeyValues,
}

/// Makes -0.0 into 0.0 and every NaN into one, so that equal keys have equal bytes.
pub fn normalize_key(column: &ArrayRef) -> ArrayRef {
    match column.data_type() {
        DataType::Float32 => {
            let plain = |value: f32| {
                if value.is_nan() {
                    f32::NAN
                } else {
                    value + 0.0
                }
            };
            let values = column.as_primitive::<Float32Type>();
            Arc::new(values.unary::<_, Float32Type>(plain))
        }
        DataType::Float64 => {
            let plain = |value: f64| {
                if value.is_nan() {
                    f64::NAN
                } else {
                    value + 0.0
                }
            };
            let values = column.as_primitive::<Float64Type>();
            Arc::new(values.unary::<_, Float64Type>(plain))
        }
        _ => column.clone(),
    }
}

impl Keys {
    /// `values` has an array for each of the table's `columns`, in the table's type.
    pub fn new(columns: Vec<usize>, values: &[ArrayRef]) -> Result<Self> {
        let field = |array: &ArrayRef| SortField::new(array.data_type().clone());
        let mut keys = Self {
            converter: RowConverter::new(values.iter().map(field).collect())?,
            places: HashMap::default(),
            values: KeyValues::new(&columns, values)?,
            columns,
        };
        let encoded = keys.encode(values)?;
        keys.places.reserve(encoded.num_rows());
        for (key, place) in encoded.iter().zip(0..) {
            keys.places.insert(key.data().into(), place);
        }
        Ok(keys)
    }

    /// Says that rows which are less than all of `values` in this column need not be found.
    pub fn set_floor(&mut self, column: usize, values: &ArrayRef) -> Result<()> {
        self.values.set_floor(column, values)
    }

    fn encode(&self, columns: &[ArrayRef]) -> Result<Rows> {
        let plain: Vec<ArrayRef> = columns.iter().map(normalize_key).collect();
        Ok(self.converter.convert_columns(&plain)?)
    }

    /// For each row, the place of its key, if that is among these. The key columns come first.
    fn find(&self, rows: &RecordBatch) -> Result<Vec<Option<u32>>> {
        if self.columns.is_empty() {
            return Ok(vec![Some(0); rows.num_rows()]);
        }
        let encoded = self.encode(&rows.columns()[..self.columns.len()])?;
        let place_of = |key: arrow::row::Row| self.places.get(key.data()).copied();
        Ok(encoded.iter().map(place_of).collect())
    }

    /// For each row of a group, whether it has one of these keys and is not deleted.
    fn matches_in(
        &self,
        key_reader: &Reader,
        file: &LiveFile,
        data_file: &DataFile,
        group: &RowGroup,
        allowance: &Allowance,
    ) -> Result<BooleanArray, Fault> {
        let mut is_match = BooleanBufferBuilder::new(0);
        let whole = Part::whole(group);
        key_reader.read_part(file, data_file, whole, allowance, &mut |rows| {
            for key in self.find(&rows)? {
                let row = group.rows.start + is_match.len() as u64;
                is_match.append(key.is_some() && !data_file.deleted().contains(row));
            }
            Ok(true)
        })?;
        Ok(BooleanArray::from(is_match.finish()))
    }
}

pub struct Search<'a> {
    /// What the files are read as: the table's schema, or one that has grown from it.
    pub schema: &'a Arc<Schema>,
    pub keys: &'a Keys,
    /// The columns that are wanted of each row that is found.
    pub columns: &'a [usize],
}

/// Some rows that a search has found.
pub struct Found {
    /// The wanted columns, as data files have them.
    pub rows: RecordBatch,
    /// For each row, the place of its key among the search's.
    pub keys: Vec<usize>,
    pub places: Vec<RowPlace>,
}

/// The row groups of one file that one thread searches: `first_group`, and each `step`th after it.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Share {
    file: usize,
    first_group: usize,
    step: usize,
}

impl Share {
    pub fn whole(file: usize) -> Self {
        Self {
            file,
            first_group: 0,
            step: 1,
        }
    }
}

/// Each share reads its file's footer and deletion vector anew, which less than this is not worth.
const SMALLEST_SHARE_BYTES: i64 = 4 << 20;

/// Splits each file that is more than one thread's part of the work. Large files come first, so that
/// the threads end together.
fn share_out(sizes: &[i64], threads: usize) -> Vec<Share> {
    let total = sizes.iter().copied().fold(0, i64::saturating_add);
    let for_each_thread = (total / threads.max(1) as i64).max(SMALLEST_SHARE_BYTES);
    let mut files: Vec<usize> = (0..sizes.len()).collect();
    files.sort_by_key(|file| Reverse(sizes[*file]));
    let mut shares = Vec::new();
    for file in files {
        let parts = (sizes[file].max(1) as u64).div_ceil(for_each_thread as u64);
        let step = (parts as usize).min(threads).max(1);
        for first_group in 0..step {
            shares.push(Share {
                file,
                first_group,
                step,
            });
        }
    }
    shares
}

type Finder<'a> = &'a dyn Fn(Found) -> Result<()>;

impl Edit {
    /// Gives `each` every row that has one of the keys and is not marked, in no order. It blocks.
    ///
    /// The error is `Missing` if a file is gone, and `PutOff` if other work has the memory.
    pub fn search(
        &self,
        search: &Search,
        reservation: &Reservation,
        threads: usize,
        each: impl FnMut(Found) -> Result<()> + Send,
    ) -> Result<()> {
        let each = Mutex::new(each);
        let sizes: Vec<i64> = self.files.iter().map(|file| file.size).collect();
        let shares = share_out(&sizes, threads);
        let next_share = AtomicUsize::new(0);
        let runtime = Handle::current();
        let work = || -> Result<()> {
            let _within = runtime.enter();
            loop {
                let Some(&share) = shares.get(next_share.fetch_add(1, Ordering::Relaxed)) else {
                    return Ok(());
                };
                let each = |found| each.lock()(found);
                if let Err(fault) = self.search_share(share, search, reservation, &each) {
                    next_share.store(shares.len(), Ordering::Relaxed);
                    return Err(self.table.explain_fault(&self.files[share.file], fault));
                }
            }
        };
        std::thread::scope(|scope| {
            let helpers: Vec<_> = (1..threads.min(shares.len()))
                .map(|_| scope.spawn(work))
                .collect();
            let mut result = work();
            for helper in helpers {
                let ended = helper.join();
                result = result.and(ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            result
        })
    }

    pub(crate) fn search_share(
        &self,
        share: Share,
        search: &Search,
        reservation: &Reservation,
        each: Finder,
    ) -> Result<(), Fault> {
        let index = share.file;
        let (file, keys) = (&self.files[index], search.keys);
        if !keys.values.may_be_in_file(search.schema, file) {
            return Ok(());
        }
        let mut data_file = DataFile::open(&self.table, file)?;
        if let Some(marks) = self.marks.0.get(&index) {
            data_file = data_file.without(&marks.rows);
        }
        let allowance = Allowance::new(reservation);
        data_file.check_calendar(&allowance)?;
        let snapshot = self.basis().with_schema(search.schema.clone());
        let key_reader = Reader::for_writing(&self.table, &snapshot, keys.columns.clone());
        let columns = [&keys.columns, search.columns].concat();
        let wanted: Vec<usize> = (keys.columns.len()..columns.len()).collect();
        let row_reader = Reader::for_writing(&self.table, &snapshot, columns);
        let tracking = snapshot.row_tracking();

        let groups = data_file.row_groups().into_iter();
        for group in groups.skip(share.first_group).step_by(share.step) {
            if !keys
                .values
                .may_be_in_group(search.schema, &data_file, &group)
            {
                continue;
            }
            let is_match = keys.matches_in(&key_reader, file, &data_file, &group, &allowance)?;
            if is_match.true_count() == 0 {
                continue;
            }

            let ids = match &tracking {
                Some(tracking) => {
                    tracking.read_ids(file, &data_file, &group, &is_match, &allowance)?
                }
                None => Vec::new(),
            };
            let mut ids = ids.into_iter();
            let mut places = is_match.values().set_indices().map(|row| RowPlace {
                file: index,
                row: group.rows.start + row as u64,
                id: ids.next(),
            });
            let matches = Part::only(&group, is_match.clone());
            row_reader.read_part(file, &data_file, matches, &allowance, &mut |rows| {
                let found_keys = keys.find(&rows)?.into_iter().flatten();
                each(Found {
                    keys: found_keys.map(|key| key as usize).collect(),
                    places: places.by_ref().take(rows.num_rows()).collect(),
                    rows: rows.project(&wanted)?,
                })?;
                Ok(true)
            })?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shared(mebibytes: &[i64], threads: usize) -> Vec<(usize, usize, usize)> {
        let sizes: Vec<i64> = mebibytes.iter().map(|size| size << 20).collect();
        let shares = share_out(&sizes, threads).into_iter();
        shares
            .map(|it| (it.file, it.first_group, it.step))
            .collect()
    }

    #[test]
    fn a_file_that_is_most_of_the_table_is_shared_among_the_threads() {
        assert_eq!(shared(&[20, 150], 2), [(1, 0, 2), (1, 1, 2), (0, 0, 1)]);
    }

    #[test]
    fn files_of_like_size_and_small_ones_stay_whole() {
        assert_eq!(shared(&[90, 90], 2), [(0, 0, 1), (1, 0, 1)]);
        assert_eq!(shared(&[3, 0], 8), [(0, 0, 1), (1, 0, 1)]);
    }
}
