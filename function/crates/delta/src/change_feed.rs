//! Change files: what a commit does to each row, for readers of the table's change data feed.
//!
//! A commit that only adds files needs none. One that has any must state all its changes in them.

use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, StringArray};
use deltalake::kernel::Add;
use landfall_base::error::{Error, Result};
use landfall_rows::schema::{Field, Scalar, Schema, Type};
use roaring::RoaringTreemap;
use tokio::runtime::Handle;

use crate::data_file::{Allowance, DataFile, Fault, Part, with_memory};
use crate::scan::LiveFile;
use crate::{Reader, Rewrite, Snapshot, Table, Target, Writer};

pub(crate) const FOLDER: &str = "_change_data/";

/// The data files with a commit's new rows.
pub struct NewRows {
    /// What they were written with.
    pub schema: Schema,
    pub inserted: Vec<Add>,
    /// Their rows take the place of those that are marked as updated.
    pub updated: Vec<Add>,
}

/// Some rows of a data file that have changed in one way.
struct ChangedRows {
    file: LiveFile,
    /// None for all.
    rows: Option<RoaringTreemap>,
    change_type: &'static str,
}

impl Table {
    /// Gives `rewrite` the change files of a commit that also adds `new`, if it needs any, and returns
    /// them. It takes memory from the budget itself. If it fails, it leaves no change files.
    pub async fn write_changes<'a>(
        &self,
        rewrite: &'a mut Rewrite,
        new: NewRows,
    ) -> Result<&'a [Add]> {
        if !rewrite.basis.has_change_feed() || rewrite.removes.is_empty() {
            return Ok(&[]);
        }
        let changes = changes_of(rewrite, &new);
        let snapshot = rewrite.basis.with_schema(Arc::new(new.schema));
        let table = self.clone();
        let writing = tokio::task::spawn_blocking(move || {
            with_memory(|reservation| {
                let target = table.target(&snapshot).below(FOLDER);
                let allowance = Allowance::new(reservation);
                let written = table.copy_changes(&changes, &snapshot, &target, &allowance);
                if written.is_err() {
                    Handle::current().block_on(target.discard_all_but(&[]));
                }
                written
            })
        });
        rewrite.change_files = writing.await?.map_err(|fault| match fault {
            Fault::Work(error) => error,
            other => Error::Retry(format!("the change data feed cannot be written: {other}")),
        })?;
        Ok(&rewrite.change_files)
    }

    fn copy_changes(
        &self,
        changes: &[ChangedRows],
        snapshot: &Snapshot,
        target: &Target,
        allowance: &Allowance,
    ) -> Result<Vec<Add>, Fault> {
        let mut schema = snapshot.schema.as_ref().clone();
        let reader = Reader::for_writing(self, snapshot, (0..schema.fields.len()).collect());
        let change_type = Field::new("_change_type", Type::Scalar(Scalar::String));
        schema.fields.push(change_type);
        let arrow_schema = schema.arrow();
        let mut writer = Writer::new(target.clone(), Arc::new(schema));

        for changed in changes {
            let mut write = |rows: RecordBatch| {
                let types = std::iter::repeat_n(changed.change_type, rows.num_rows());
                let mut columns = rows.columns().to_vec();
                columns.push(Arc::new(StringArray::from_iter_values(types)));
                writer.write(&RecordBatch::try_new(arrow_schema.clone(), columns)?)?;
                Ok(true)
            };
            let data_file = DataFile::open(self, &changed.file)?;
            for group in data_file.row_groups() {
                let part = match &changed.rows {
                    None => Part::whole(&group),
                    Some(rows) => {
                        let has_changed = group.rows.clone().map(|row| Some(rows.contains(row)));
                        let has_changed: BooleanArray = has_changed.collect();
                        if has_changed.true_count() == 0 {
                            continue;
                        }
                        Part::only(&group, has_changed)
                    }
                };
                reader.read_part(&changed.file, &data_file, part, allowance, &mut write)?;
            }
        }
        Ok(writer.finish()?)
    }
}

fn changes_of(rewrite: &Rewrite, new: &NewRows) -> Vec<ChangedRows> {
    let mut changes = Vec::new();
    for (file, marks) in rewrite.marked.iter() {
        let deleted = &marks.rows - &marks.updated;
        for (rows, change_type) in [(&deleted, "delete"), (&marks.updated, "update_preimage")] {
            if !rows.is_empty() {
                changes.push(ChangedRows {
                    file: file.clone(),
                    rows: Some(rows.clone()),
                    change_type,
                });
            }
        }
    }
    for (adds, change_type) in [
        (&new.inserted, "insert"),
        (&new.updated, "update_postimage"),
    ] {
        for add in adds {
            changes.push(ChangedRows {
                file: LiveFile::of_own(add),
                rows: None,
                change_type,
            });
        }
    }
    changes
}
