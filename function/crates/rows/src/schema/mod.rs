//! How records become columns: types, inference, evolution and fitting. Only `fit/one_pass/`
//! knows of file formats.
//!
//! A reader gives each [`record`] to [`fit`], which puts its values in the table's columns. What it
//! sees of fields that have no column is their [`shape`], from which [`evolve`] makes the next schema.

pub(crate) mod altered;
pub mod arrays;
pub mod assign;
mod census;
mod char_type;
pub mod dates;
pub mod ddl;
pub mod evolve;
pub mod filled;
pub mod fit;
pub mod hints;
mod names;
pub(crate) mod numbers;
pub mod record;
mod rules;
mod scalar;
pub mod shape;
pub mod spelling;
mod types;
mod values;

pub use self::altered::{Alterations, Merge};
pub use self::census::Warning;
pub(crate) use self::char_type::METADATA_KEY as CHAR_TYPE;
pub use self::names::{UniqueNames, fold};
pub(crate) use self::names::{common_spelling, composed, is_same_name};
pub use self::rules::{
    Evolution, INGESTED_AT, Lineage, METADATA, Rules, SOURCE_FILE, SOURCE_MEMBER, SOURCE_ROW,
};
pub use self::scalar::Scalar;
pub use self::types::{Field, Schema, Type};
