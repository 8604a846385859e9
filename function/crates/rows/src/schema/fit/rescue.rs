//! Writes `_rescued_data`: each rescued value under its source name, nested as in the source.

use std::collections::HashSet;
use std::sync::Arc;

use crate::schema::record::{Kind, ROOT, Record, Refusal, write_string};
use crate::schema::{Type, ddl};

pub const FILE_PATH: &str = "_file_path";
pub const CORRUPT_RECORD: &str = "_corrupt_record";
/// Examples are kept until their batch is committed, so a longer value is cut.
const MOST_EXPLAINED_BYTES: usize = 16 << 10;

/// A value of the current record that is in no column.
pub struct Rescued {
    pub token: usize,
    pub reason: Reason,
}

pub enum Reason {
    /// It does not fit a column of this type.
    Misfit(Arc<Type>),
    NoColumn,
    Repeated,
    LetterCase,
    ExtraCell,
    Refused(Refusal),
}

pub const NO_NEW_COLUMN: &str =
    "it has no column, and `schemaEvolutionMode` or `maxColumns` allows no new one";

impl Reason {
    fn in_words(&self) -> String {
        let words = match self {
            Self::Misfit(ty) => return format!("it does not fit {}", ddl::of_type(ty)),
            Self::NoColumn => NO_NEW_COLUMN,
            Self::Repeated => "another field or a folder fills the same column",
            Self::LetterCase => {
                "its letter case differs from the column's, and `readerCaseSensitive` is set"
            }
            Self::ExtraCell => "the row has more cells than the header",
            Self::Refused(Refusal::NotJson) => "`parseJson` names it, and it is not JSON",
            Self::Refused(Refusal::Withheld) => "it may hold a field that `dropColumns` names",
            Self::Refused(Refusal::OtherName) => {
                "`renameColumns` or a merge gives its column another field, whose value differs"
            }
        };
        words.into()
    }
}

/// Writes a record that could not be parsed.
pub fn write_corrupt(raw: &[u8], path: &str, out: &mut Vec<u8>) {
    out.push(b'{');
    write_key(CORRUPT_RECORD, out);
    write_string(raw, out);
    end_with_path(path, out);
}

/// Writes a record's rescued values, which must be sorted by token.
pub fn write(record: Record, rescued: &[Rescued], path: &str, out: &mut Vec<u8>) {
    write_value(record, ROOT, rescued, out);
    // The object is opened again, for one more member.
    out.pop();
    end_with_path(path, out);
}

fn write_key(key: &str, out: &mut Vec<u8>) {
    write_string(key.as_bytes(), out);
    out.push(b':');
}

fn end_with_path(path: &str, out: &mut Vec<u8>) {
    out.push(b',');
    write_key(FILE_PATH, out);
    write_string(path.as_bytes(), out);
    out.push(b'}');
}

/// Those of the rescued values that are `token` or lie within it.
fn within<'a>(record: Record, token: usize, rescued: &'a [Rescued]) -> &'a [Rescued] {
    let tokens = record.subtree(token);
    let start = rescued.partition_point(|value| value.token < tokens.start);
    let end = rescued.partition_point(|value| value.token < tokens.end);
    &rescued[start..end]
}

/// Writes a value whole if it is rescued, and otherwise what is rescued within it.
fn write_value(record: Record, token: usize, rescued: &[Rescued], out: &mut Vec<u8>) {
    if rescued.first().is_some_and(|first| first.token == token) {
        record.write_json(token, out);
    } else if record.kind(token) == Kind::Array {
        write_items(record, token, rescued, out);
    } else {
        write_members(record, token, rescued, out);
    }
}

fn write_items(record: Record, array: usize, rescued: &[Rescued], out: &mut Vec<u8>) {
    out.push(b'[');
    for (position, item) in record.children(array).enumerate() {
        if position > 0 {
            out.push(b',');
        }
        match within(record, item, rescued) {
            // An item that is in the row leaves a null here, so that the others keep their positions.
            [] => out.extend_from_slice(b"null"),
            inside => write_value(record, item, inside, out),
        }
    }
    out.push(b']');
}

/// A key that is repeated, or is one of Landfall's own, gets a number so that no JSON reader drops it.
fn write_members(record: Record, object: usize, rescued: &[Rescued], out: &mut Vec<u8>) {
    let mut taken = HashSet::new();
    if object == ROOT {
        taken.extend([FILE_PATH, CORRUPT_RECORD].map(String::from));
    }
    out.push(b'{');
    let mut is_first = true;
    for member in record.children(object) {
        let inside = within(record, member, rescued);
        if inside.is_empty() {
            continue;
        }
        if !is_first {
            out.push(b',');
        }
        is_first = false;
        let mut key = String::from_utf8_lossy(record.key(member)).into_owned();
        if taken.contains(&key) {
            key = numbered(&key, &taken);
        }
        write_key(&key, out);
        taken.insert(key);
        write_value(record, member, inside, out);
    }
    out.push(b'}');
}

/// The count of keys so far is a number that no earlier repeat has, so it is nearly always free.
fn numbered(key: &str, taken: &HashSet<String>) -> String {
    let mut name = format!("{key}_{}", taken.len());
    let mut attempt = 1;
    while taken.contains(&name) {
        attempt += 1;
        name = format!("{key}_{}_{attempt}", taken.len());
    }
    name
}

/// A rescued value's dotted field, its JSON, and the reason in words.
pub fn explain(record: Record, rescued: &Rescued) -> [String; 3] {
    let keys = record.keys_to(rescued.token, &record.parents());
    let field = keys.join(&b'.');
    let mut json = Vec::new();
    record.write_json(rescued.token, &mut json);
    json.truncate(MOST_EXPLAINED_BYTES);
    [
        String::from_utf8_lossy(&field).into(),
        String::from_utf8_lossy(&json).into(),
        rescued.reason.in_words(),
    ]
}
