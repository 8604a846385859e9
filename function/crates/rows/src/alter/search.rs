//! Looking through the rescued values for the requested fields that have no column.

use std::sync::Arc;

use arrow::array::RecordBatch;
use landfall_base::error::Result;
use landfall_base::input::Input;

use super::Request;
use super::loosen::as_in_file;
use super::place::Place;
use super::rescued::{LineageColumns, RescuedRows};
use super::value::{Matching, Value};
use crate::formats::Source;
use crate::schema::evolve::evolve;
use crate::schema::fit::Rows;
use crate::schema::record::{Kind, Tape};
use crate::schema::{Evolution, Field, Rules, Schema};

/// The wanted fields that have a rescued value, each with the column that a load would give it.
#[derive(Default)]
pub struct Found(Vec<(Place, Field)>);

impl Found {
    pub(super) fn column_for(&self, place: &Place) -> Option<&Field> {
        let found = self.0.iter().find(|(known, _)| known.is(place));
        found.map(|(_, column)| column)
    }
}

/// A requested field that has no column.
struct Wanted {
    place: Place,
    matching: Matching,
    /// A blank table that observes its values.
    rows: Rows,
}

pub struct Search {
    request: Request,
    lineage: LineageColumns,
    rules: Arc<Rules>,
    wanted: Vec<Wanted>,
}

impl Search {
    pub fn new(request: &Request, schema: &Schema) -> Result<Self> {
        let rules = Arc::new(Rules {
            evolution: Evolution::Add,
            ..request.rules.of_values()
        });
        let merged = request.merges.iter().map(|merge| &merge.field);
        let removed = merged.chain(&request.drops);
        let promoted = request.promotions.iter();
        let names = promoted
            .map(|name| (name, Matching::AnyCase))
            .chain(removed.map(|name| (name, Matching::AnySpelling)));

        let mut wanted = Vec::new();
        for (name, matching) in names {
            let place = Place::find(&schema.fields, name);
            if place.column.is_none() {
                let mut rows = Rows::new(Arc::default(), rules.clone());
                let observe = true;
                rows.begin_file(Arc::default(), observe, None);
                wanted.push(Wanted {
                    place,
                    matching,
                    rows,
                });
            }
        }
        Ok(Self {
            request: request.clone(),
            lineage: LineageColumns::of(schema, &request.rules)?,
            rules,
            wanted,
        })
    }

    pub fn is_needed(&self) -> bool {
        !self.wanted.is_empty()
    }

    /// Whether its batches must have this column.
    pub fn reads(&self, column: &Field) -> bool {
        self.lineage.include(column)
    }

    pub fn look_at(&mut self, batch: &RecordBatch) -> Result<()> {
        let input = Input::from_bytes(Default::default());
        let source = Source::new(&input, "", &self.request.reading);
        let mut rescued = RescuedRows::new(batch, &self.lineage, &source)?;
        let mut tape = Tape::default();
        for row in 0..batch.num_rows() {
            if rescued.text(row).is_none() {
                continue;
            }
            let mut values = rescued.values(row)?;
            let format = rescued.format(row);
            tape.style = format.style;
            for field in &mut self.wanted {
                let mut record = Value::empty(Kind::Object, "");
                values.visit(&field.place.path, field.matching, &mut |value| {
                    as_in_file(value, format.kind);
                    record.children.push(value.clone());
                });
                field.rows.push(record.on(&mut tape))?;
                field.rows.discard_file();
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Found {
        let mut found = Vec::new();
        for mut field in self.wanted {
            let (_, shape) = field.rows.end_file();
            let inferred = evolve(&Schema::default(), &shape, &self.rules).schema;
            if let Some(column) = inferred.fields.into_iter().next() {
                found.push((field.place, column));
            }
        }
        Found(found)
    }
}
