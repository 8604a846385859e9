//! A column under construction. Unlike Arrow's builders it can give rows back, which is how a file
//! that turns out to be broken leaves none, and it fills in nulls only when it must.

use std::ops::RangeInclusive;
use std::sync::Arc;

use landfall_base::copy::append_start;

use super::meter::slot_weight;
use super::one_pass::Layout;
use crate::schema::char_type::CharType;
use crate::schema::names::Names;
use crate::schema::shape::{Members, Seen, Shape};
use crate::schema::{Field, Scalar, Type};

/// The most bytes that a buffer keeps spare for the next rows.
pub const MOST_SPARE_BYTES: usize = 4 << 20;

pub struct Column {
    /// Shared with each value that is rescued from it.
    pub ty: Arc<Type>,
    /// What each of its rows weighs, null or not.
    pub slot_weight: usize,
    /// Which rows have a value. Rows beyond its end are null, and are not yet in `data`.
    pub valid: Vec<bool>,
    pub data: Data,
    /// The types of values that did not fit, where a wider column would hold them.
    pub misfits: Shape,
}

pub enum Data {
    /// Booleans, integers, dates and timestamps.
    Integers(Scalar, Vec<i64>),
    Floats(Scalar, Vec<f64>),
    Decimals {
        precision: u8,
        scale: u8,
        values: Vec<i128>,
    },
    Bytes(Strings),
    /// Its metadata, and its value.
    Variant(Box<[Strings; 2]>),
    Struct(Box<Children>),
    List {
        offsets: Offsets,
        items: Box<Column>,
        allows_nulls: bool,
    },
    Map {
        offsets: Offsets,
        keys: Box<Column>,
        values: Box<Column>,
        allows_nulls: bool,
    },
}

/// Cuts a buffer to `length`, and frees the room that it is not likely to use again. Otherwise each
/// column would keep, uncounted, the most that it ever had.
fn give_back<T>(items: &mut Vec<T>, length: usize) {
    let likely = (2 * items.len()).min(length + MOST_SPARE_BYTES / size_of::<T>());
    items.truncate(length);
    items.shrink_to(likely);
}

/// Where each row's bytes or items begin, and then where the last row's end. It is never empty.
pub struct Offsets(pub Vec<i32>);

impl Offsets {
    fn new() -> Self {
        Self(vec![0])
    }

    /// Where the last row ends, and the next will begin.
    #[inline]
    pub fn end(&self) -> usize {
        self.0[self.0.len() - 1] as usize
    }

    #[inline]
    pub fn push(&mut self, end: usize) {
        self.0.push(end as i32);
    }

    /// Adds empty rows until there are this many.
    fn pad(&mut self, rows: usize) {
        self.0.resize(rows + 1, self.end() as i32);
    }

    fn truncate(&mut self, rows: usize) {
        give_back(&mut self.0, rows + 1);
    }
}

/// The values of a string or binary column.
pub struct Strings {
    /// Whether the values must be UTF-8.
    pub is_text: bool,
    /// How many characters a value may have, if that is limited.
    pub lengths: Option<RangeInclusive<usize>>,
    pub offsets: Offsets,
    pub bytes: Vec<u8>,
}

impl Strings {
    fn binary() -> Self {
        Self {
            is_text: false,
            lengths: None,
            offsets: Offsets::new(),
            bytes: Vec::new(),
        }
    }

    fn truncate(&mut self, rows: usize) {
        self.offsets.truncate(rows);
        give_back(&mut self.bytes, self.offsets.end());
    }

    /// Adds the first `length` bytes of `onwards` as one value.
    #[inline(always)]
    pub fn push_start(&mut self, onwards: &[u8], length: usize) {
        append_start(&mut self.bytes, onwards, length);
        self.end_value();
    }

    /// Makes one value of the bytes that have been added since the last.
    #[inline]
    pub fn end_value(&mut self) {
        self.offsets.push(self.bytes.len());
    }
}

/// How well a key matches a column. Of two keys for one column, the greater wins.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Precedence {
    /// A folder whose key `alter` has merged into the column.
    MergedFolder,
    /// It differs in letter case, or by spaces around it.
    Folded,
    Exact,
    Folder,
}

/// A value of the current record that is to fill a column.
#[derive(Clone, Copy)]
pub struct Claim {
    pub token: usize,
    pub precedence: Precedence,
}

/// The columns of a struct, or the data columns of the table.
pub struct Children {
    pub fields: Vec<Field>,
    pub columns: Vec<Column>,
    pub names: Names,
    /// The indexes of the columns that are NOT NULL.
    pub required: Vec<usize>,
    /// What has been seen of keys that have no column.
    pub unknown: Members,
    /// Each column's claim, while a record is being fitted. They are kept here to be allocated once.
    pub claims: Vec<Option<Claim>>,
    /// The columns that the latest record claimed, so that a sparse record does not pay for the others.
    pub claimed: Vec<usize>,
    pub layout: Layout,
}

impl Children {
    pub fn new(fields: Vec<Field>) -> Self {
        let mut names = Names::default();
        let mut columns = Vec::with_capacity(fields.len());
        let mut required = Vec::new();
        for (index, field) in fields.iter().enumerate() {
            names.push(field.source_name());
            columns.push(Column::new(&field.ty, CharType::of(field)));
            if !field.nullable {
                required.push(index);
            }
        }
        Self {
            claims: vec![None; fields.len()],
            claimed: Vec::new(),
            layout: Layout::default(),
            fields,
            columns,
            names,
            required,
            unknown: Members::default(),
        }
    }

    /// Delta cannot tell an empty partition value from null, so such a value does not fit.
    pub fn refuse_empty_text_in(&mut self, partition_columns: &[String]) {
        for (field, column) in self.fields.iter().zip(&mut self.columns) {
            if partition_columns.contains(&field.name)
                && let Data::Bytes(strings) = &mut column.data
            {
                let max_chars = CharType::of(field).max_chars();
                strings.lengths = Some(1..=max_chars.unwrap_or(usize::MAX));
            }
        }
    }

    pub fn truncate(&mut self, rows: usize) {
        for column in &mut self.columns {
            column.truncate(rows);
        }
    }

    /// Takes what has been seen, here and below, of unknown keys and of values that need a wider column.
    pub fn take_shape(&mut self) -> Shape {
        let mut members = std::mem::take(&mut self.unknown);
        let mut unlimited = usize::MAX;
        for (field, column) in self.fields.iter().zip(&mut self.columns) {
            let shape = column.take_shape();
            if !shape.is_nothing() {
                members.merge_member(field.source_name(), shape, &mut unlimited);
            }
        }
        if members.all.is_empty() {
            Shape::default()
        } else {
            Seen::Struct(members).into()
        }
    }
}

impl Data {
    fn new(ty: &Type, declared: CharType) -> Self {
        match ty {
            Type::Scalar(scalar @ (Scalar::Float | Scalar::Double)) => {
                Self::Floats(*scalar, Vec::new())
            }
            Type::Scalar(Scalar::Decimal(precision, scale)) => Self::Decimals {
                precision: *precision,
                scale: *scale,
                values: Vec::new(),
            },
            Type::Scalar(scalar @ (Scalar::String | Scalar::Binary)) => Self::Bytes(Strings {
                is_text: *scalar == Scalar::String,
                lengths: declared.max_chars().map(|max| 0..=max),
                ..Strings::binary()
            }),
            Type::Scalar(Scalar::Variant) => {
                Self::Variant([Strings::binary(), Strings::binary()].into())
            }
            Type::Scalar(scalar) => Self::Integers(*scalar, Vec::new()),
            Type::Struct(fields) => Self::Struct(Children::new(declared.pass_down(fields)).into()),
            Type::Array { item, nulls } => Self::List {
                offsets: Offsets::new(),
                items: Column::new(item, declared.contained()).into(),
                allows_nulls: *nulls,
            },
            Type::Map { key, value, nulls } => Self::Map {
                offsets: Offsets::new(),
                keys: Column::new(key, declared.key()).into(),
                values: Column::new(value, declared.contained()).into(),
                allows_nulls: *nulls,
            },
        }
    }
}

impl Column {
    pub fn new(ty: &Type, declared: CharType) -> Self {
        Self {
            ty: Arc::new(ty.clone()),
            slot_weight: slot_weight(ty),
            valid: Vec::new(),
            data: Data::new(ty, declared),
            misfits: Shape::default(),
        }
    }

    #[inline]
    pub fn has_value(&self, row: usize) -> bool {
        self.valid.get(row) == Some(&true)
    }

    /// Adds nulls until there are this many rows.
    #[inline]
    pub fn pad(&mut self, rows: usize) {
        if self.valid.len() < rows {
            self.add_nulls(rows);
        }
    }

    #[inline(never)]
    fn add_nulls(&mut self, rows: usize) {
        self.valid.resize(rows, false);
        match &mut self.data {
            Data::Integers(_, values) => values.resize(rows, 0),
            Data::Floats(_, values) => values.resize(rows, 0.0),
            Data::Decimals { values, .. } => values.resize(rows, 0),
            Data::Bytes(strings) => strings.offsets.pad(rows),
            Data::Variant(parts) => parts.iter_mut().for_each(|part| part.offsets.pad(rows)),
            Data::List { offsets, .. } | Data::Map { offsets, .. } => offsets.pad(rows),
            // Each child is padded when it next gets a value, or is finished.
            Data::Struct(_) => {}
        }
    }

    /// Gives back all but the first `rows`.
    pub fn truncate(&mut self, rows: usize) {
        give_back(&mut self.valid, rows);
        match &mut self.data {
            Data::Integers(_, values) => give_back(values, rows),
            Data::Floats(_, values) => give_back(values, rows),
            Data::Decimals { values, .. } => give_back(values, rows),
            Data::Bytes(strings) => strings.truncate(rows),
            Data::Variant(parts) => parts.iter_mut().for_each(|part| part.truncate(rows)),
            Data::Struct(children) => children.truncate(rows),
            Data::List { offsets, items, .. } => {
                offsets.truncate(rows);
                items.truncate(offsets.end());
            }
            Data::Map {
                offsets,
                keys,
                values,
                ..
            } => {
                offsets.truncate(rows);
                keys.truncate(offsets.end());
                values.truncate(offsets.end());
            }
        }
    }

    fn take_shape(&mut self) -> Shape {
        match &mut self.data {
            Data::Struct(children) => children.take_shape(),
            Data::List { items, .. } => items.take_shape_within(Seen::Array),
            Data::Map { values, .. } => {
                values.take_shape_within(|value| Seen::Map(Scalar::String, value))
            }
            _ => std::mem::take(&mut self.misfits),
        }
    }

    /// The shape of the list or map that holds this column, if anything has been seen in it.
    fn take_shape_within(&mut self, container: impl FnOnce(Box<Shape>) -> Seen) -> Shape {
        let shape = self.take_shape();
        if shape.is_nothing() {
            shape
        } else {
            container(shape.into()).into()
        }
    }
}
