//! From a request to the table's next schema. A pure function.

use std::sync::Arc;

use landfall_base::error::{Error, Result};
use serde::Serialize;

use super::place::{Place, hinted, is_source_of, paths_within};
use super::rescued::LineageColumns;
use super::{Found, Request};
use crate::formats::{Rename, Shaping};
use crate::schema::evolve::{TYPE_CHANGES, evolve};
use crate::schema::fit::{CORRUPT_RECORD, FILE_PATH};
use crate::schema::shape::Shape;
use crate::schema::{
    Alterations, CHAR_TYPE, Field, Rules, SOURCE_MEMBER, Scalar, Schema, Type, fold, is_same_name,
};

#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Type,
    Promote,
    Merge,
    Drop,
}

/// What is done to one field.
#[derive(Debug, Clone)]
pub struct Change {
    pub action: Action,
    /// As the table was.
    pub(super) from: Place,
    /// The column that takes its values, as the table will be. None if they are dropped.
    pub(super) to: Option<Place>,
    /// For a dropped field, the other names that filled its column.
    pub(super) other_names: Vec<String>,
}

impl Change {
    pub fn field(&self) -> &str {
        &self.from.name
    }

    pub fn column(&self) -> Option<&str> {
        self.to.as_ref().map(|place| place.name.as_str())
    }

    pub fn old_type(&self) -> Option<&Type> {
        self.from.column.as_ref().map(|column| &column.ty)
    }

    pub fn new_type(&self) -> Option<&Type> {
        Some(&self.to.as_ref()?.column.as_ref()?.ty)
    }

    fn removes_field(&self) -> bool {
        matches!(self.action, Action::Merge | Action::Drop)
    }

    fn places(&self) -> impl Iterator<Item = &Place> {
        std::iter::once(&self.from).chain(&self.to)
    }
}

pub struct Plan {
    pub(super) request: Request,
    pub(super) lineage: LineageColumns,
    pub old_schema: Arc<Schema>,
    pub schema: Schema,
    /// Its version is still that of the `alter` before.
    pub alterations: Alterations,
    pub changes: Vec<Change>,
}

fn refuse<T>(message: String) -> Result<T> {
    Err(Error::Usage(message))
}

impl Plan {
    pub fn new(
        request: &Request,
        found: &Found,
        schema: &Arc<Schema>,
        alterations: Alterations,
    ) -> Result<Self> {
        let mut plan = Self {
            request: request.clone(),
            lineage: LineageColumns::of(schema, &request.rules)?,
            old_schema: schema.clone(),
            schema: Schema::clone(schema),
            alterations,
            changes: Vec::new(),
        };
        let mut types = hinted(&Place::default(), &schema.fields, &request.types);
        for name in &request.promotions {
            let place = Place::find(&schema.fields, name);
            let stated = types.iter().position(|(typed, _)| typed.is(&place));
            plan.promote(place, stated.map(|it| types.remove(it).1), found)?;
        }
        for (place, hint) in types {
            plan.retype(Action::Type, place, &hint)?;
        }
        for merge in &request.merges {
            plan.merge(merge, found)?;
        }
        for name in &request.drops {
            plan.drop(Place::find(&schema.fields, name), found)?;
        }
        plan.alterations = plan.alterations.in_force(&plan.schema);
        plan.check_each_field_changes_once()?;
        plan.check_columns_can_be_rebuilt()?;
        plan.check_twins_go_together()?;
        plan.check_loads_fill_the_rest()?;
        Ok(plan)
    }

    /// Whether it changes this column of the table, or anything within it.
    pub fn touches(&self, column: &Field) -> bool {
        let mut places = self.changes.iter().flat_map(Change::places);
        self.request.rules.lineage(&column.name).is_none() && places.any(|it| it.is_in(column))
    }

    /// Whether a refitter's batches must have this column.
    pub fn reads(&self, column: &Field) -> bool {
        self.touches(column) || self.lineage.include(column)
    }

    pub fn rewrites(&self, column: &Field) -> bool {
        self.touches(column) || *column == self.lineage.rescued
    }

    fn promote(&mut self, place: Place, stated: Option<Field>, found: &Found) -> Result<()> {
        if let Some(column) = place.column.clone() {
            let own_type = Field::new(&column.name, column.ty);
            return self.retype(Action::Promote, place, &stated.unwrap_or(own_type));
        }
        self.check_may_change(&place)?;
        let inferred = found.column_for(&place);
        let Some(typed) = stated.as_ref().or(inferred) else {
            return refuse(format!(
                "no row has a rescued value of `{0}`, so it has no type to infer. If it lies in a \
                 field without a column, promote that. To add the column anyway, give `--type \
                 '{0} TYPE'` too",
                place.name
            ));
        };
        check_allows_nulls(&place, typed)?;
        let name = inferred.map_or(place.source_name(), Field::source_name);
        let hint = Field::new(name, typed.ty.clone());
        let siblings = self.siblings(&place)?.clone();
        let grown = self.grown(siblings, hint);
        let to = self.column_beside(&place, &grown, name)?;
        *self.siblings(&place)? = grown;
        self.note(Action::Promote, place, Some(to));
        Ok(())
    }

    fn retype(&mut self, action: Action, place: Place, hint: &Field) -> Result<()> {
        self.check_may_change(&place)?;
        let Some(mut column) = place.column.clone() else {
            return refuse(format!(
                "the table has no column `{0}`. To make one for a rescued field, give `--promote \
                 '{0}'` too",
                place.name
            ));
        };
        if column.nullable {
            check_allows_nulls(&place, hint)?;
        }
        if column.ty != hint.ty {
            // The fields within a new type need legal names, and perhaps column ids.
            let typed = self.grown(Vec::new(), Field::new("new", hint.ty.clone()));
            column.ty = typed.first().map_or(&hint.ty, |it| &it.ty).clone();
            column.metadata.remove(TYPE_CHANGES);
            column.metadata.remove(CHAR_TYPE);
        }
        for sibling in self.siblings(&place)? {
            if sibling.name == column.name {
                *sibling = column.clone();
            }
        }
        let to = Place {
            column: Some(column),
            ..place.clone()
        };
        self.note(action, place, Some(to));
        Ok(())
    }

    fn merge(&mut self, merge: &Rename, found: &Found) -> Result<()> {
        let from = Place::find(&self.old_schema.fields, &merge.field);
        let mut to = Place::find(&self.schema.fields, &merge.column);
        if to.parent() != from.parent() {
            let siblings = self.siblings(&from)?.clone();
            to = self.column_beside(&from, &siblings, &merge.column)?;
        }
        if to.column.is_none() {
            return refuse(format!(
                "the table has no column `{}` to merge into",
                to.name
            ));
        }
        if to.is(&from) {
            return refuse(format!("`{}` cannot be merged into itself", from.name));
        }
        self.check_may_change(&to)?;
        self.remove(&from, found)?;
        self.alterations.merge_field(&from.path, to.source_name());
        self.note(Action::Merge, from, Some(to));
        Ok(())
    }

    fn drop(&mut self, place: Place, found: &Found) -> Result<()> {
        self.remove(&place, found)?;
        let renamed_to = self.request.reading.shaping.takes_elsewhere(&place.path);
        if let Some(column) = renamed_to.filter(|_| place.column.is_none()) {
            return refuse(format!(
                "`renameColumns` loads `{}` into `{column}`, so it would go on loading. Take it out \
                 of that option first",
                place.name
            ));
        }
        let shaping = self.request.reading.shaping.after(&self.alterations)?;
        let mut other_names = shaping.other_names_of(&place.path);
        let siblings = self.siblings(&place)?;
        other_names.retain(|name| {
            !siblings
                .iter()
                .any(|it| is_same_name(it.source_name(), name))
        });
        self.alterations.drop_field(&place.path);
        self.changes.push(Change {
            action: Action::Drop,
            from: place,
            to: None,
            other_names,
        });
        Ok(())
    }

    fn remove(&mut self, place: &Place, found: &Found) -> Result<()> {
        self.check_may_change(place)?;
        let name = &place.name;
        let Some(column) = &place.column else {
            if found.column_for(place).is_none() {
                return refuse(format!(
                    "the table has no column `{name}`, and no row has a rescued value of that name"
                ));
            }
            return Ok(());
        };
        let rules = self.request.rules.clone();
        let siblings = self.siblings(place)?;
        siblings.retain(|sibling| sibling.name != column.name);
        if siblings.iter().all(|it| rules.lineage(&it.name).is_some()) {
            return refuse(format!(
                "`{name}` cannot go, because no field would be left beside it. If it is in a \
                 struct, drop that"
            ));
        }
        Ok(())
    }

    fn note(&mut self, action: Action, from: Place, to: Option<Place>) {
        self.changes.push(Change {
            action,
            from,
            to,
            other_names: Vec::new(),
        });
    }

    /// In the new schema.
    fn siblings(&mut self, place: &Place) -> Result<&mut Vec<Field>> {
        let siblings = place.siblings(&mut self.schema.fields);
        siblings.ok_or_else(|| changed_twice(place))
    }

    fn column_beside(&self, place: &Place, siblings: &[Field], name: &str) -> Result<Place> {
        let parent = match place.parent() {
            [] => Place::default(),
            path => Place::find(&self.old_schema.fields, &path.join(".")),
        };
        let found = parent.member(siblings, name);
        match found.column {
            Some(_) => Ok(found),
            None => refuse(format!("`{name}` is no column beside `{}`", place.name)),
        }
    }

    /// These fields and one more, which is added as a load would add it for `schemaHints`.
    fn grown(&mut self, fields: Vec<Field>, hint: Field) -> Vec<Field> {
        let base = Schema {
            fields,
            ..self.schema.clone()
        };
        let rules = Rules {
            hints: vec![hint],
            ..self.request.rules.of_values()
        };
        let grown = evolve(&base, &Shape::default(), &rules).schema;
        self.schema.last_column_id = grown.last_column_id;
        grown.fields
    }

    fn check_may_change(&self, place: &Place) -> Result<()> {
        let rules = &self.request.rules;
        let (name, table) = (&place.name, &self.old_schema);
        let top = name.split('.').next().unwrap_or_default();
        let own_names = [SOURCE_MEMBER, FILE_PATH, CORRUPT_RECORD];
        if rules.lineage(top).is_some() || own_names.iter().any(|it| is_same_name(it, name)) {
            return refuse(format!(
                "Landfall fills `{name}` itself, so it cannot be altered"
            ));
        }
        if table.partition_by.contains(name) {
            return refuse(format!(
                "`{name}` partitions the table, so it cannot be altered. Have a flow copy the \
                 rows to a new table"
            ));
        }
        let takes_whole_records = |column: &String| is_same_name(column, name);
        if rules.single_variant_column.iter().any(takes_whole_records) {
            return refuse(format!(
                "`singleVariantColumn` names `{name}`, so it cannot be altered"
            ));
        }
        Ok(())
    }

    fn check_each_field_changes_once(&self) -> Result<()> {
        for (number, change) in self.changes.iter().enumerate() {
            for (other_number, other) in self.changes.iter().enumerate() {
                let is_removed_and_used = change.removes_field()
                    && other.places().any(|place| place.is_within(&change.from));
                if number != other_number
                    && (other.from.is_within(&change.from) || is_removed_and_used)
                {
                    return Err(changed_twice(&change.from));
                }
            }
        }
        Ok(())
    }

    /// All of a column is made anew if any part of it changes, and the rest must stay as it is.
    fn check_columns_can_be_rebuilt(&self) -> Result<()> {
        for old in self.old_schema.fields.iter().filter(|it| self.touches(it)) {
            let mut columns = self.schema.fields.iter();
            let Some(new) = columns.find(|it| is_source_of(old.source_name(), it)) else {
                continue;
            };
            let has_variant = |column: &Field| column.ty.holds(Scalar::Variant);
            let obstacle = if has_variant(old) && has_variant(new) {
                "a VARIANT"
            } else if has_map_with_odd_keys(&old.ty) {
                "a map whose keys are binary or nested"
            } else if new.ty.depth() > 0 && new.metadata.contains_key(CHAR_TYPE) {
                "a VARCHAR or a CHAR"
            } else {
                continue;
            };
            return refuse(format!(
                "the column `{}` holds {obstacle}, which `alter` cannot write again unchanged. \
                 Change it with another engine",
                old.name
            ));
        }
        Ok(())
    }

    /// Loads tell fields apart less finely than columns do: `a b` is `a_b` to them.
    fn check_twins_go_together(&self) -> Result<()> {
        let removals = || self.changes.iter().filter(|it| it.removes_field());
        for change in removals() {
            let is_twin = |other: &&Change| Shaping::confuses(&change.from.path, &other.from.path);
            let mut twins = removals().filter(is_twin);
            if let Some(twin) = twins.find(|twin| twin.column() != change.column()) {
                return Err(confused(&change.from.path, &twin.from.path));
            }
        }
        Ok(())
    }

    /// No column may lose its values to the drop or the merge of its twin.
    fn check_loads_fill_the_rest(&self) -> Result<()> {
        let altered = &self.alterations;
        self.request.reading.shaping.after(altered)?;
        let columns = paths_within(&[], &self.schema.fields);
        let folded = |path: &[String]| Vec::from_iter(path.iter().map(|name| fold(name)));
        let drops = altered.dropped.iter().map(|field| (field, Vec::new()));
        let merges = altered.merged.iter().map(|it| (&it.field, it.target()));
        for (field, target) in drops.chain(merges) {
            let mut twins = columns.iter().filter(|it| Shaping::confuses(field, it));
            if let Some(twin) = twins.find(|twin| folded(twin) != folded(&target)) {
                return Err(confused(field, twin));
            }
        }
        Ok(())
    }
}

fn confused(field: &[String], twin: &[String]) -> Error {
    Error::Usage(format!(
        "a load cannot tell `{}` from `{}`, so it would treat both alike. Merge the two first, or \
         make the same change to both",
        field.join("."),
        twin.join(".")
    ))
}

fn changed_twice(place: &Place) -> Error {
    Error::Usage(format!(
        "`{}` is part of two changes. Make them one after the other",
        place.name
    ))
}

fn check_allows_nulls(place: &Place, hint: &Field) -> Result<()> {
    match hint.nullable {
        true => Ok(()),
        false => refuse(format!(
            "`{}` cannot become NOT NULL. To count its nulls, set `expectNotNull`",
            place.name
        )),
    }
}

/// A record has a map's keys as text, from which these would not come back the same.
fn has_map_with_odd_keys(ty: &Type) -> bool {
    match ty {
        Type::Scalar(_) => false,
        Type::Struct(fields) => fields.iter().any(|it| has_map_with_odd_keys(&it.ty)),
        Type::Array { item, .. } => has_map_with_odd_keys(item),
        Type::Map { key, value, .. } => {
            key.depth() > 0 || key.holds(Scalar::Binary) || has_map_with_odd_keys(value)
        }
    }
}
