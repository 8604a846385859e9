//! Fitting the rows of one data file to the columns of a plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, StringBuilder};
use landfall_base::error::{Error, Result};
use landfall_base::input::Input;
use serde::Serialize;

use super::loosen::{Doubts, Loosener};
use super::place::{Place, is_source_of};
use super::rescued::RescuedRows;
use super::value::{Matching, Value};
use super::{Action, Change, Plan};
use crate::formats::{Lists, Reading, Shaping, Source, StoredShaper};
use crate::schema::arrays::push_value;
use crate::schema::fit::{NO_NEW_COLUMN, Rows};
use crate::schema::record::{Kind, ROOT, Record, Span, Tape};
use crate::schema::{Field, Merge, Scalar, Schema, Type};

const MOST_EXAMPLES: usize = 5;
const MOST_EXAMPLE_CHARS: usize = 200;
const MOST_NOTES: usize = 20;

/// Where one change leaves its field's values.
#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Counts {
    pub values_in_column: u64,
    pub values_rescued: u64,
    pub values_dropped: u64,
}

/// A value that ends up rescued.
#[derive(Debug, Clone, Serialize)]
pub struct Misfit {
    pub field: String,
    /// As JSON, and perhaps cut short.
    pub value: String,
    pub reason: String,
}

/// What became of some rows.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    pub rows: u64,
    /// Whether any value went into the rescued column or came out of it.
    pub has_moved_values: bool,
    /// One for each of the plan's changes.
    pub counts: Vec<Counts>,
    pub examples: Vec<Misfit>,
    pub notes: BTreeSet<String>,
    /// A column, and a number of it such as `1.234` whose file has none that settles the point.
    doubtful_number: Option<(String, String)>,
}

impl Tally {
    pub fn of(plan: &Plan) -> Self {
        Self {
            counts: vec![Counts::default(); plan.changes.len()],
            ..Self::default()
        }
    }

    /// Fails if the rows must not be committed as they were fitted.
    pub fn check(&self) -> Result<()> {
        match &self.doubtful_number {
            Some((column, number)) => Err(unknown_marks(column, number)),
            None => Ok(()),
        }
    }

    pub fn add(&mut self, other: &Self) {
        if self.doubtful_number.is_none() {
            self.doubtful_number.clone_from(&other.doubtful_number);
        }
        self.rows += other.rows;
        self.has_moved_values |= other.has_moved_values;
        for (own, others) in self.counts.iter_mut().zip(&other.counts) {
            own.values_in_column += others.values_in_column;
            own.values_rescued += others.values_rescued;
            own.values_dropped += others.values_dropped;
        }
        let room = MOST_EXAMPLES.saturating_sub(self.examples.len());
        self.examples
            .extend(other.examples.iter().take(room).cloned());
        let room = MOST_NOTES.saturating_sub(self.notes.len());
        self.notes.extend(other.notes.iter().take(room).cloned());
    }
}

/// A field whose values are fitted to a type.
struct Refitted<'a> {
    place: &'a Place,
    ty: &'a Type,
    /// Which keys count as the field's.
    matching: Matching,
}

pub struct Refitter<'a> {
    plan: &'a Plan,
    /// With the plan's own merges and drops in place of the stream's shaping.
    reading: Reading,
    matching: Matching,
    /// The old columns that give a row's record.
    taken_apart: Vec<&'a Field>,
    /// Each field is here once.
    refitted: Vec<Refitted<'a>>,
    /// The new columns that it makes, and the rescued column last.
    made: Arc<Schema>,
    rows: Rows,
    /// By column and source file, a number such as `1.234`, or None once another has settled it.
    points: BTreeMap<(String, String), Option<String>>,
    tally: Tally,
}

impl<'a> Refitter<'a> {
    pub fn new(plan: &'a Plan) -> Result<Self> {
        let request = &plan.request;
        let matching = Matching::of(&request.rules);
        let mut fields = plan.schema.fields.clone();
        fields.retain(|column| plan.touches(column));
        fields.push(plan.lineage.rescued.clone());
        let made = Arc::new(Schema {
            fields,
            ..Schema::default()
        });
        let mut rows = Rows::new(made.clone(), Arc::new(request.rules.of_values()));
        let observe = false;
        rows.begin_file(Arc::default(), observe, None);

        let mut lists = Lists::default();
        let mut refitted: Vec<Refitted> = Vec::new();
        for change in &plan.changes {
            let field = change.from.path.clone();
            let (Some(to), Some(ty)) = (&change.to, change.new_type()) else {
                lists.removed.push(field);
                continue;
            };
            if !refitted.iter().any(|known| known.place.is(to)) {
                refitted.push(Refitted {
                    place: to,
                    ty,
                    matching,
                });
            }
            if change.action == Action::Merge {
                refitted.push(Refitted {
                    place: &change.from,
                    ty,
                    matching: Matching::AnySpelling,
                });
                let into = to.source_name().into();
                lists.merged.push(Merge { field, into });
            }
        }
        let is_dropped_whole = |column: &Field| {
            let mut drops = plan.changes.iter().filter(|change| change.to.is_none());
            drops.any(|change| change.from.path.len() == 1 && change.from.is_in(column))
        };
        let old_columns = plan.old_schema.fields.iter();
        let taken_apart = old_columns.filter(|it| plan.touches(it) && !is_dropped_whole(it));
        Ok(Self {
            plan,
            reading: Reading {
                shaping: Shaping::new(lists).map_err(Error::Usage)?,
                ..Reading::clone(&request.reading)
            },
            matching,
            taken_apart: taken_apart.collect(),
            refitted,
            made,
            rows,
            points: BTreeMap::new(),
            tally: Tally::of(plan),
        })
    }

    /// Gives the new values of the columns that the plan rewrites. Both batches have the columns'
    /// physical names. All of a batch is held several times over, so it should be small.
    pub fn refit(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let (input, reading) = (Input::from_bytes(Default::default()), self.reading.clone());
        let source = Source::new(&input, "", &reading);
        let mut rescued = RescuedRows::new(batch, &self.plan.lineage, &source)?;
        let mut shaper = StoredShaper::new(&source)?;
        let mut columns = Vec::new();
        for field in &self.taken_apart {
            let place = batch.schema_ref().index_of(field.physical_name())?;
            columns.push((*field, batch.column(place)));
        }

        let mut tape = Tape::default();
        // For each row, the rescued values that stay, unless all do.
        let mut stayed = Vec::new();
        for row in 0..batch.num_rows() {
            let mut record = record_of(&columns, row, &mut tape)?;
            stayed.push(match rescued.text(row) {
                Some(_) => {
                    let values = rescued.values(row)?;
                    self.check_no_bytes_come_back(&values, &source)?;
                    self.take_back(values, &mut record)
                }
                None => None,
            });
            let format = rescued.format(row);
            let file = rescued.file(row).unwrap_or_default();
            self.loosen_values(&mut record, file, format.kind, &source)?;
            tape.style = format.style;
            let shaped = shaper.shape(record.on(&mut tape))?;
            self.rows
                .push(shaped)
                .map_err(|cause| Error::Stop(format!("a data file cannot be altered: {cause}")))?;
        }

        let (fitted, _) = self.rows.take()?;
        self.count_columns(batch, &fitted);
        let mut columns = fitted.columns().to_vec();
        if let Some(last) = columns.last_mut() {
            *last = Arc::new(self.join_rescued(stayed, last.as_string(), &mut rescued)?);
        }
        Ok(RecordBatch::try_new(fitted.schema(), columns)?)
    }

    pub fn finish(mut self) -> Tally {
        let (fitted, _) = self.rows.end_file();
        for (_, [field, value, reason]) in fitted.examples.into_iter().take(MOST_EXAMPLES) {
            let value = value.chars().take(MOST_EXAMPLE_CHARS).collect();
            // No option would have given it a column here.
            let reason = match reason.as_str() {
                NO_NEW_COLUMN => "the new type has no field for it".into(),
                _ => reason,
            };
            self.tally.examples.push(Misfit {
                field,
                value,
                reason,
            });
        }
        self.tally.notes.extend(fitted.notes);
        let mut points = self.points.into_iter();
        self.tally.doubtful_number =
            points.find_map(|((column, _), number)| Some((column, number?)));
        self.tally
    }

    /// Moves the plan's fields from a row's rescued values to its record, or drops them. Gives the
    /// others, if there were any such.
    fn take_back(&mut self, mut rescued: Value, record: &mut Value) -> Option<Value> {
        let mut has_taken = false;
        for (change, counts) in self.plan.changes.iter().zip(&mut self.tally.counts) {
            for path in dropped_paths(change) {
                if let Some(mut dropped) = rescued.extract(&path, Matching::AnySpelling) {
                    counts.values_dropped += dropped.count(&path, Matching::AnySpelling);
                    has_taken = true;
                }
            }
        }
        for field in &self.refitted {
            if let Some(values) = rescued.extract(&field.place.path, field.matching) {
                record.absorb_members(values, self.matching);
                has_taken = true;
            }
        }
        has_taken.then_some(rescued)
    }

    /// Rescued bytes are base64, and nothing tells them from rescued text.
    fn check_no_bytes_come_back(&self, rescued: &Value, source: &Source) -> Result<()> {
        for field in &self.refitted {
            if !field.ty.holds(Scalar::Binary) {
                continue;
            }
            let mut loosener = Loosener {
                text: Kind::Text,
                source,
                was_json: true,
                doubts: Doubts::default(),
            };
            let mut values = rescued.clone();
            values.visit(&field.place.path, field.matching, &mut |it| {
                loosener.loosen(it, field.ty)
            });
            check_no_base64(field.place, &loosener.doubts)?;
        }
        Ok(())
    }

    fn loosen_values(
        &mut self,
        record: &mut Value,
        file: &str,
        text: Kind,
        source: &Source,
    ) -> Result<()> {
        let knows_marks = self.plan.request.rules.decimal_separator.is_some();
        for field in &self.refitted {
            let mut loosener = Loosener {
                text,
                source,
                was_json: false,
                doubts: Doubts::default(),
            };
            record.visit(&field.place.path, field.matching, &mut |it| {
                loosener.loosen(it, field.ty)
            });
            let doubts = loosener.doubts;
            check_no_base64(field.place, &doubts)?;
            if knows_marks {
                continue;
            }
            // A load tells by the file's separator whether `1.234` is a thousand and more.
            if let Some(number) = doubts.with_decimal_comma {
                return Err(unknown_marks(&field.place.name, &number));
            }
            let key = || (field.place.name.clone(), file.to_owned());
            if doubts.has_decimal_point {
                self.points.insert(key(), None);
            } else if let Some(number) = doubts.with_doubtful_point {
                self.points.entry(key()).or_insert(Some(number));
            }
        }
        Ok(())
    }

    fn count_columns(&mut self, old: &RecordBatch, new: &RecordBatch) {
        self.tally.rows += old.num_rows() as u64;
        for (change, counts) in self.plan.changes.iter().zip(&mut self.tally.counts) {
            match &change.to {
                Some(to) => counts.values_in_column += values_at(to, new, &self.made),
                None => {
                    counts.values_dropped += values_at(&change.from, old, &self.plan.old_schema)
                }
            }
        }
    }

    /// The rescued column, from what has stayed in it and what the fitter has rescued.
    fn join_rescued(
        &mut self,
        stayed: Vec<Option<Value>>,
        misfits: &StringArray,
        rescued: &mut RescuedRows,
    ) -> Result<StringArray> {
        let mut column = StringBuilder::new();
        for (row, (stayed, misfits)) in stayed.into_iter().zip(misfits).enumerate() {
            let before = rescued.text(row);
            let stayed = match stayed {
                Some(stayed) => stayed,
                None if misfits.is_some() => rescued.values(row)?,
                None => {
                    column.append_option(before);
                    continue;
                }
            };
            let mut misfits = misfits.map(|text| rescued.parse_new(text)).transpose()?;
            if let Some(misfits) = &mut misfits {
                self.count_rescued(misfits);
            }
            let after = rescued.write(row, stayed, misfits, self.matching);
            if !self.tally.has_moved_values {
                self.tally.has_moved_values = !rescued.has_same_values(row, after.as_deref())?;
            }
            column.append_option(after);
        }
        Ok(column.finish())
    }

    fn count_rescued(&mut self, misfits: &mut Value) {
        for (change, counts) in self.plan.changes.iter().zip(&mut self.tally.counts) {
            let Some(to) = &change.to else { continue };
            counts.values_rescued += misfits.count(&to.path, Matching::AnyCase);
            if !change.from.is(to) {
                counts.values_rescued += misfits.count(&change.from.path, Matching::AnyCase);
            }
        }
    }
}

fn unknown_marks(column: &str, number: &str) -> Error {
    Error::Usage(format!(
        "`{column}` has `{number}`, so the marks in its numbers could be misread. Say which is the \
         decimal one: `-o decimalSeparator=,` or `-o decimalSeparator=.`"
    ))
}

fn check_no_base64(place: &Place, doubts: &Doubts) -> Result<()> {
    if doubts.has_base64 {
        return Err(Error::Usage(format!(
            "`{}` has text that may be the base64 of bytes, so as BINARY it could get other bytes \
             than its file had. Make it a STRING, and have a query decode that",
            place.name
        )));
    }
    Ok(())
}

fn dropped_paths(change: &Change) -> Vec<Vec<String>> {
    if change.action != Action::Drop {
        return Vec::new();
    }
    let others = change.other_names.iter().map(|it| change.from.beside(it));
    others.chain([change.from.path.clone()]).collect()
}

fn record_of(columns: &[(&Field, &ArrayRef)], row: usize, tape: &mut Tape) -> Result<Value> {
    let mut record = Value::empty(Kind::Object, "");
    for (field, column) in columns.iter().filter(|(_, it)| it.is_valid(row)) {
        tape.clear();
        push_value(tape, Span::default(), column, row)?;
        let mut value = Value::of(Record::without_source(tape), ROOT);
        value.key = field.source_name().into();
        value.take_source_names(&field.ty);
        record.children.push(value);
    }
    Ok(record)
}

/// How many values that are not null a batch has at a place.
fn values_at(place: &Place, batch: &RecordBatch, schema: &Schema) -> u64 {
    let column = schema.fields.iter().find(|it| place.is_in(it));
    let Some(column) = column.filter(|_| place.column.is_some()) else {
        return 0;
    };
    let values = batch.column_by_name(column.physical_name());
    values.map_or(0, |it| values_below(it, &column.ty, &place.path[1..]))
}

fn values_below(array: &dyn Array, ty: &Type, path: &[String]) -> u64 {
    match (ty, path) {
        (_, []) => (array.len() - array.logical_null_count()) as u64,
        (Type::Array { item, .. }, _) => {
            let list = array.as_list::<i32>();
            let offsets = list.value_offsets();
            let (first, end) = (offsets[0] as usize, offsets[list.len()] as usize);
            values_below(&list.values().slice(first, end - first), item, path)
        }
        (Type::Struct(fields), [name, below @ ..]) => {
            let mut members = fields.iter().zip(array.as_struct().columns());
            let member = members.find(|(field, _)| is_source_of(name, field));
            member.map_or(0, |(field, values)| values_below(values, &field.ty, below))
        }
        _ => 0,
    }
}
