use landfall_base::fuzz::{self, Rng, pick};

use super::{Case, NUMBERS, hold_paths_equal, random_fields, random_scalar};
use crate::schema::{Field, Scalar, Type};

const ODD_CELLS: &[&str] = &[
    " ",
    " 1",
    "1 ",
    "+1",
    "007",
    "1.",
    ".5",
    "1.234",
    "\"1,5\"",
    "12e3",
    "TRUE",
    "trueish",
    "NULL",
    "03/04/2026",
    "é😀",
    "Total",
    "#",
    "\u{1a}",
    "\"\"",
    "\"a\"\"b\"",
    "\"a\\\"b\"",
    "\"two\nlines\"",
    "\"Big\" Joe",
    " \"spaced\"",
];
const ODD_NAMES: &[&str] = &["A", "a", "a", " ab", "new", ""];
const DAMAGE: &[&str] = &[",", ";", "\"", "\\", " ", "\n", "\r", "\t", "0", ".", "#"];

fn random_cell(rng: &mut Rng, ty: &Type) -> String {
    let Type::Scalar(scalar) = *ty else {
        unreachable!("cells are scalars")
    };
    match rng.u8(..60) {
        0..2 => pick(rng, NUMBERS).into(),
        2..5 => pick(rng, ODD_CELLS).into(),
        5..10 => String::new(),
        10..15 => format!("\"{}\"", random_scalar(rng, scalar)),
        _ => random_scalar(rng, scalar),
    }
}

fn random_file(rng: &mut Rng, fields: &[Field], separator: &str) -> Vec<u8> {
    let mut fields = fields.to_vec();
    if rng.u8(..4) == 0 {
        fields.push(Field::new("hollow", Type::Scalar(Scalar::Void)));
        rng.shuffle(&mut fields);
    }
    let mut header = Vec::new();
    for field in &fields {
        let is_odd = rng.u8(..20) == 0;
        header.push(if is_odd {
            pick(rng, ODD_NAMES)
        } else {
            &field.name
        });
    }
    let mut lines = vec![header.join(separator)];
    for _ in 0..12 {
        let mut cells = Vec::new();
        for field in &fields {
            let is_empty = field.name == "hollow" && rng.u8(..30) > 0;
            cells.push(if is_empty {
                String::new()
            } else {
                random_cell(rng, &field.ty)
            });
        }
        match rng.u8(..40) {
            0 => cells.push(pick(rng, &["", "1"]).into()),
            1 => cells.truncate(rng.usize(..=cells.len())),
            _ => {}
        }
        lines.push(cells.join(separator));
    }
    if rng.bool() {
        lines.push(String::new());
    }
    let file = lines.join(pick(rng, &["\n", "\n", "\r\n", "\r"]));
    match rng.u8(..4) {
        0 => fuzz::mutate(rng, file.as_bytes(), DAMAGE),
        _ => file.into_bytes(),
    }
}

#[test]
fn fuzz_one_pass_over_csv_gives_what_the_general_path_gives() {
    hold_paths_equal(|rng| {
        let fields = random_fields(rng, 0);
        let (mut case, in_files) = Case::random(rng, "a.csv", fields);
        let separator = pick(rng, &[",", ",", ",", ";", ";", "\t", "||", "."]);
        let reading = &mut case.reading;
        reading.separator = Some(separator.into());
        reading.null_value = pick(rng, &[None, None, Some("NULL"), Some("0")]).map(String::from);
        reading.escape = pick(rng, &[None, None, Some(b'\\')]);
        reading.comment = pick(rng, &[None, Some(b'#')]);
        reading.skip_footer = pick(rng, &[0, 0, 0, 0, 0, 1]);
        for _ in 0..3 {
            case.files.push(random_file(rng, &in_files, separator));
        }
        case
    });
}

#[test]
fn quotes_nulls_short_rows_and_columns_that_are_always_empty_take_one_pass() {
    let file = "t,never,b,a\n\
                2026-03-01T10:00:00Z,,x,1\n\
                2026-03-01T10:00:00+01:00,,\"say \"\"x, y\"\"\",\"2\"\n\
                2026-03-01 10:00:00,,,3\n\
                2026-03-01";
    let case = Case::of("a BIGINT, b STRING, t TIMESTAMP", "a.csv", file);
    let (_, rows, taken_in_one_pass) = case.read(true);
    // The first goes the general way, to have its new name noted.
    assert_eq!((rows.num_rows(), taken_in_one_pass), (4, 3));
}
