use landfall_base::fuzz::{self, Rng, pick};

use super::{Case, NUMBERS, hold_paths_equal, random_fields, random_scalar, random_type};
use crate::schema::{Field, Scalar, Type};

const STRINGS: &[&str] = &[
    r#""""#,
    r#""12""#,
    r#""true""#,
    r#""é😀""#,
    r#""a\"b\\\n\u00e9""#,
    r#""\ud83d""#,
    r#""03/04/2026""#,
    r#""exactly thirty-two bytes of text""#,
    r#""a text that goes on for well over thirty-two bytes, \t and has an escape""#,
];
const DAMAGE: &[&str] = &[
    "{", "}", "[", "]", ",", ":", "\"", "\\", " ", "\n", "\t", "0", ".", "e", "-", "null",
];

/// Writes records that mostly fit their type, and are mostly spelt alike.
struct Producer<'a> {
    rng: &'a mut Rng,
    comma: &'static str,
    colon: &'static str,
}

impl Producer<'_> {
    fn is_odd(&mut self) -> bool {
        self.rng.u8(..60) == 0
    }

    fn value(&mut self, ty: &Type) -> String {
        if self.is_odd() {
            let other = random_type(self.rng, 1);
            return self.value(&other);
        }
        match ty {
            _ if self.rng.u8(..15) == 0 => "null".into(),
            Type::Scalar(scalar) => self.scalar(*scalar),
            Type::Struct(fields) => self.object(fields),
            Type::Array { item, .. } => {
                let items: Vec<_> = (0..self.rng.u8(..4)).map(|_| self.value(item)).collect();
                format!("[{}]", items.join(self.comma))
            }
            Type::Map { value, .. } => self.object(&[Field::new("k", (**value).clone())]),
        }
    }

    fn scalar(&mut self, scalar: Scalar) -> String {
        let rng = &mut self.rng;
        match scalar {
            _ if rng.u8(..20) == 0 => pick(rng, NUMBERS).into(),
            _ if rng.u8(..30) == 0 => pick(rng, STRINGS).into(),
            Scalar::String | Scalar::Date | Scalar::Timestamp => {
                format!("\"{}\"", random_scalar(rng, scalar))
            }
            _ => random_scalar(rng, scalar),
        }
    }

    fn object(&mut self, fields: &[Field]) -> String {
        let mut members = Vec::new();
        for field in fields {
            let name = if self.is_odd() {
                pick(self.rng, &["A", "a", " ab", "\\u0061", "new"])
            } else {
                &field.name
            };
            let colon = if self.is_odd() { " :  " } else { self.colon };
            if self.rng.u8(..20) > 0 {
                members.push(format!("\"{name}\"{colon}{}", self.value(&field.ty)));
            }
        }
        if self.rng.u8(..10) == 0 {
            let hollow = pick(self.rng, &["null", "[]", "{\"x\":null}"]);
            members.push(format!("\"hollow\":{hollow}"));
        }
        if self.rng.u8(..10) == 0 {
            self.rng.shuffle(&mut members);
        }
        format!("{{{}}}", members.join(self.comma))
    }
}

fn random_file(rng: &mut Rng, fields: &[Field]) -> Vec<u8> {
    let (comma, colon) = pick(rng, &[(",", ":"), (",", ":"), (", ", ": "), (",\n ", ": ")]);
    let mut producer = Producer { rng, comma, colon };
    let records: Vec<_> = (0..12).map(|_| producer.object(fields)).collect();
    let file = match rng.u8(..5) {
        0 => format!("[{}]", records.join(",")),
        _ => records.join(pick(rng, &["\n", "\n", "\r\n", " "])),
    };
    match rng.u8(..3) {
        0 => fuzz::mutate(rng, file.as_bytes(), DAMAGE),
        _ => file.into_bytes(),
    }
}

#[test]
fn fuzz_one_pass_over_json_gives_what_the_general_path_gives() {
    hold_paths_equal(|rng| {
        let fields = random_fields(rng, 2);
        let (mut case, in_files) = Case::random(rng, "a.json", fields);
        case.reading.max_depth = pick(rng, &[2, 3, 64, 64, 64, 64, 64, 64]);
        case.files = (0..3).map(|_| random_file(rng, &in_files)).collect();
        case
    });
}

#[test]
fn missing_keys_other_orders_and_fields_that_are_always_null_take_one_pass() {
    let columns = "a BIGINT, b STRUCT<c: ARRAY<DOUBLE>>, t TIMESTAMP";
    let file = r#"{"a":1,"b":{"c":[0.5]},"t":"2026-03-01T10:00:00Z","never":null}
        {"a":2,"b":{"c":[0.30000000000000004]},"t":"2026-03-01T10:00:00Z","never":null}
        {"never":null, "b": {}, "a": 3}
        {"t":null}"#;
    let (_, rows, taken_in_one_pass) = Case::of(columns, "a.json", file).read(true);
    // The first goes the general way, to have its new key noted.
    assert_eq!((rows.num_rows(), taken_in_one_pass), (4, 3));
}
