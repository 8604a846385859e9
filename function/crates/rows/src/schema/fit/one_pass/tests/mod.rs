//! Files are read with the one-pass path and without it, and all that comes of them must be equal.

mod csv;
mod json;

use std::sync::Arc;

use arrow::array::RecordBatch;
use landfall_base::error::{Error, Result};
use landfall_base::fuzz::{self, Rng, pick};
use landfall_base::input::Input;

use crate::formats::parquet::ParquetFile;
use crate::formats::{self, Reading, Sink, Source, Unparsed};
use crate::schema::dates::Pattern;
use crate::schema::evolve::{evolve, starting_schema};
use crate::schema::fit::{Origin, Rows};
use crate::schema::record::{Record, Tape};
use crate::schema::{Evolution, Field, Rules, Scalar, Schema, Type, ddl};

const NAMES: [&str; 5] = ["a", "ab", "day", "ü", "a_name_too_long_for_one_comparison"];
const NUMBERS: &[&str] = &[
    "0",
    "-0",
    "-0.0",
    "1.0",
    "1e3",
    "2E-2",
    "128",
    "12345678",
    "999999999999999",
    "9007199254740993",
    "9223372036854775807",
    "9223372036854775808",
    "0.1234567890123",
    "0.12345678901234",
    "0.30000000000000004",
    "NaN",
    "-Infinity",
];
const TIMESTAMPS: &[&str] = &[
    "2026-03-01T10:00:00.5+01:00",
    "2026-03-01T10:00:00.123Z",
    "2026-03-01T10:00:00Z",
    "2026-03-04 10:00:00",
    "2026-07-01T10:00:00.123456",
];
/// No such day, and a time that Berlin's clocks skip.
const ODD_TIMESTAMPS: &[&str] = &["2026-02-30T10:00:00Z", "2026-03-29 02:30:00"];

fn random_type(rng: &mut Rng, depth: usize) -> Type {
    use Scalar::{Boolean, Byte, Date, Decimal, Double, Float, Long, String, Timestamp, Variant};
    let common = [Boolean, Long, Double, String];
    let rare = [Byte, Float, Decimal(9, 3), Date, Timestamp, Variant];
    match rng.u8(..if depth == 0 { 6 } else { 10 }) {
        0..5 => Type::Scalar(pick(rng, &common)),
        5 => Type::Scalar(pick(rng, &rare)),
        6 | 7 => Type::Struct(random_fields(rng, depth - 1)),
        8 => Type::Array {
            item: random_type(rng, depth - 1).into(),
            nulls: rng.u8(..4) > 0,
        },
        _ => Type::map(Type::Scalar(String), random_type(rng, depth - 1)),
    }
}

fn random_fields(rng: &mut Rng, depth: usize) -> Vec<Field> {
    let mut fields = Vec::new();
    for name in &NAMES[..rng.usize(1..=NAMES.len())] {
        let mut field = Field::new(name, random_type(rng, depth));
        field.nullable = rng.u8(..40) > 0;
        fields.push(field);
    }
    fields
}

/// The text of a value that mostly fits the type.
fn random_scalar(rng: &mut Rng, scalar: Scalar) -> String {
    let whole = rng.i64(..) >> rng.u8(..64);
    match scalar {
        Scalar::Boolean => rng.bool().to_string(),
        Scalar::Long => whole.to_string(),
        Scalar::Double => format!("{:.*}", rng.usize(..9), whole as f64 / 1e10),
        Scalar::String => "x".repeat(rng.usize(..50)),
        Scalar::Date => "2026-03-01".into(),
        Scalar::Timestamp if rng.u8(..20) == 0 => pick(rng, ODD_TIMESTAMPS).into(),
        Scalar::Timestamp => pick(rng, TIMESTAMPS).into(),
        _ => rng.i8(..).to_string(),
    }
}

struct Fitting {
    rows: Rows,
    tries_one_pass: bool,
    taken_in_one_pass: usize,
}

impl Fitting {
    fn stop_for_survey(&self) -> Result<()> {
        if self.rows.spelling.wants_survey {
            return Err(Error::Interrupted);
        }
        Ok(())
    }
}

impl Sink for Fitting {
    fn offer(&mut self, record: &Unparsed) -> Result<Option<usize>> {
        if !self.tries_one_pass {
            return Ok(None);
        }
        let length = self.rows.push_unparsed(record)?;
        self.taken_in_one_pass += usize::from(length.is_some());
        Ok(length)
    }

    fn record(&mut self, tape: &mut Tape, source: &[u8]) -> Result<()> {
        self.rows.add_folders(tape);
        self.rows.push(Record { tape, source })?;
        self.stop_for_survey()
    }

    fn malformed(&mut self, raw: &[u8], cause: &str) -> Result<()> {
        self.rows.push_corrupt(raw, cause)
    }

    fn warn(&mut self, warning: String) {
        self.rows.tally.notes.push(warning);
    }

    fn declare(&mut self, _: &Type, _: bool) -> Result<bool> {
        unreachable!("text states no types")
    }

    fn batch(&mut self, _: &RecordBatch) -> Result<()> {
        unreachable!("text has no batches")
    }

    fn copy(&mut self, _: &ParquetFile) -> Result<bool> {
        unreachable!("text is never copied")
    }

    fn begin_member(&mut self, _: &str) -> Result<()> {
        Ok(())
    }

    fn dialect(&mut self, name: &'static str, value: &str) {
        self.rows.spelling.semicolons |= name == "separator" && value == ";";
    }
}

struct Case {
    schema: Arc<Schema>,
    rules: Arc<Rules>,
    reading: Reading,
    origin: Arc<Origin>,
    observes: bool,
    confirms: bool,
    /// Of each file. It chooses the format.
    name: &'static str,
    files: Vec<Vec<u8>>,
}

fn random_rules(rng: &mut Rng) -> Rules {
    use Evolution::{Add, AddAndWiden, Drop, Rescue};
    let day_first = Pattern::parse("yyyy-dd-MM HH:mm:ss").unwrap();
    Rules {
        infer_types: rng.bool(),
        infer_timestamps: true,
        case_sensitive: rng.bool(),
        evolution: pick(rng, &[Add, AddAndWiden, Rescue, Drop]),
        include_row_number: rng.bool(),
        expect_not_null: vec!["ab".into()],
        decimal_separator: pick(rng, &[None, None, None, Some(b'.'), Some(b',')]),
        timestamp_format: (rng.u8(..6) == 0).then_some(day_first),
        zone: pick(rng, &[chrono_tz::UTC, chrono_tz::Europe::Berlin]),
        ..Rules::default()
    }
}

impl Case {
    fn new(fields: Vec<Field>, rules: Rules, name: &'static str) -> Self {
        let table = Schema {
            fields,
            ..Schema::default()
        };
        Self {
            schema: Arc::new(starting_schema(&table, &rules).unwrap()),
            rules: Arc::new(rules),
            reading: Reading::for_tests(),
            origin: Arc::default(),
            observes: true,
            confirms: false,
            name,
            files: Vec::new(),
        }
    }

    fn of(columns: &str, name: &'static str, file: &str) -> Self {
        Self {
            files: vec![file.into()],
            ..Self::new(ddl::parse(columns).unwrap(), Rules::default(), name)
        }
    }

    /// A case that has no files yet, and the fields that they are to have.
    fn random(rng: &mut Rng, name: &'static str, fields: Vec<Field>) -> (Self, Vec<Field>) {
        let mut in_files = fields.clone();
        let mut case = Self::new(fields, random_rules(rng), name);
        if rng.u8(..4) == 0 {
            let value = pick(rng, &[Some("01"), Some("2026-03-01"), Some(" "), None]);
            let folder = ("day".into(), value.map(String::from));
            Arc::make_mut(&mut case.origin).folders.push(folder);
            in_files.retain(|field| field.name != "day" || rng.bool());
        }
        case.reading.max_record_bytes = pick(rng, &[100, 300, 1 << 20, 1 << 20, 1 << 20]);
        case.observes = rng.bool();
        let may_be_a_guess = case.rules.infer_types && case.rules.types_can_be_confirmed();
        case.confirms = may_be_a_guess && !case.observes && rng.bool();
        (case, in_files)
    }

    /// What was found in each file, the rows of those that load, and how many took one pass.
    fn read(&self, tries_one_pass: bool) -> (Vec<String>, RecordBatch, usize) {
        let mut sink = Fitting {
            rows: Rows::new(self.schema.clone(), self.rules.clone()),
            tries_one_pass,
            taken_in_one_pass: 0,
        };
        let mut findings = Vec::new();
        for file in &self.files {
            let input = Input::from_bytes(file.clone().into());
            sink.rows
                .begin_file(self.origin.clone(), self.observes, None);
            if self.confirms {
                sink.rows.confirm_types();
            }
            let result = formats::read(&Source::new(&input, self.name, &self.reading), &mut sink);
            let has_news = sink.rows.has_news();
            if result.is_err() || has_news {
                sink.rows.discard_file();
            }
            let (tally, shape) = sink.rows.end_file();
            let evolved = evolve(&self.schema, &shape, &self.rules).schema.fields;
            findings.push(format!("{result:?} {has_news} {tally:?} {evolved:?}"));
        }
        let (batch, _) = sink.rows.take().unwrap();
        (findings, batch, sink.taken_in_one_pass)
    }
}

fn hold_paths_equal(random_case: fn(&mut Rng) -> Case) {
    const CASES: usize = 1500;
    let (mut cases, mut taken) = (0, 0);
    fuzz::run(CASES as u64, |rng| {
        let case = random_case(rng);
        let shown = String::from_utf8_lossy(&case.files.join(&b"\n\n"[..])).into_owned();
        let (expected_findings, expected_rows, _) = case.read(false);
        let (findings, rows, taken_in_one_pass) = case.read(true);
        assert_eq!(findings, expected_findings, "{shown}");
        assert_eq!(rows, expected_rows, "{shown}");
        cases += 1;
        taken += taken_in_one_pass;
    });
    assert!(
        cases < CASES || taken > 5 * cases,
        "only {taken} took one pass"
    );
}
