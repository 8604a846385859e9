//! A flow's query beyond its values: the rows' origins, failed rows, and lookups.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{
    ArrayRef, DictionaryArray, LargeListArray, RecordBatch, StringArray, StringViewArray,
    TimestampMillisecondArray,
};
use arrow::datatypes::Int32Type;
use futures::StreamExt;
use landfall_base::error::Error;
use landfall_sql::{FailedRow, FlowQuery, Limits, Table};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::render;
use crate::support::{KINDS, SOURCE, block_on, kinds, limits, load, now, rows, run_flow, table};

fn rendered(batch: &RecordBatch) -> Value {
    render::rows(batch).into()
}

#[test]
fn each_row_names_its_source_row_through_every_step() {
    let query = "
        WITH parts AS (SELECT id, explode(xs) AS x FROM source WHERE ok)
        SELECT p.id, label FROM parts p JOIN kinds k ON k.id = p.x
        UNION ALL SELECT id, 'null' FROM source WHERE ok IS NULL";
    let outcome = run_flow(query, &SOURCE);
    let expected = json!([
        ["1", "three"],
        ["1", "one"],
        ["1", "uno"],
        ["1", "three"],
        ["2", "null"]
    ]);
    assert_eq!(rendered(&outcome.rows), expected);
    assert_eq!(outcome.source_rows.values(), &[0, 0, 0, 0, 1]);
    assert_eq!(outcome.failed, []);
}

#[test]
fn a_failed_row_names_the_column_the_value_and_the_type() {
    let source = rows("VALUES ('1', 1), ('n/a', 1), ('3', 0), ('4', 2)");
    let outcome = run_flow(
        "SELECT CAST(col1 AS INT) DIV col2 AS share FROM source",
        &source,
    );
    assert_eq!(rendered(&outcome.rows), json!([["1"], ["2"]]));
    assert_eq!(outcome.source_rows.values(), &[0, 3]);
    let failed = |row, cause: &str| FailedRow {
        row,
        cause: cause.into(),
    };
    assert_eq!(
        outcome.failed,
        [
            failed(1, "share: 'n/a' cannot be cast to int"),
            failed(2, "share: division by zero")
        ]
    );
}

#[test]
fn a_source_row_gives_nothing_if_one_of_its_rows_fails() {
    let source = rows("VALUES (array('1', 'x', '3')), (array('4'))");
    let outcome = run_flow(
        "SELECT CAST(item AS INT) AS n FROM source LATERAL VIEW explode(col1) AS item",
        &source,
    );
    assert_eq!(rendered(&outcome.rows), json!([["4"]]));
    assert_eq!(outcome.failed.len(), 1);
}

#[test]
fn the_result_does_not_depend_on_the_batches() {
    let query = "SELECT s.id, label, CAST(n AS INT) AS v, st, mp, explode_outer(items) AS item
        FROM source s LEFT JOIN kinds USING (id)";
    let loaded = load(query, &SOURCE, &kinds());
    let mut piecewise = Vec::new();
    for (offset, length) in [(0, 1), (1, 0), (1, 2), (3, 2)] {
        piecewise.extend(render::rows(
            &loaded
                .run(&SOURCE.slice(offset, length), now())
                .unwrap()
                .rows,
        ));
    }
    assert_eq!(piecewise.len(), 7);
    assert_eq!(
        piecewise,
        render::rows(&loaded.run(&SOURCE, now()).unwrap().rows)
    );
}

#[test]
fn a_query_can_be_loaded_in_a_task_and_run_on_other_threads() {
    let query = FlowQuery::plan(
        "SELECT label FROM source JOIN kinds USING (id)",
        &SOURCE.schema(),
        &kinds(),
    )
    .unwrap();
    let loading = async move { query.load(&limits(), now()).await };
    let loaded = block_on(async { tokio::spawn(loading).await })
        .unwrap()
        .unwrap();
    let outcome =
        std::thread::scope(|scope| scope.spawn(|| loaded.run(&SOURCE, now())).join().unwrap());
    assert_eq!(outcome.unwrap().rows.num_rows(), 4);
}

#[test]
fn each_run_has_its_own_time() {
    let loaded = load(
        "SELECT current_timestamp() AS at FROM source WHERE id = 1",
        &SOURCE,
        &[],
    );
    let at = |now| rendered(&loaded.run(&SOURCE, now).unwrap().rows);
    assert_eq!(at(now()), json!([["2026-05-04 03:02:01.000000"]]));
    assert_eq!(
        at(now() + Duration::from_secs(60)),
        json!([["2026-05-04 03:03:01.000000"]])
    );
}

#[test]
fn arrows_other_layouts_are_read_and_come_out_in_the_usual_one() {
    let columns: [(&str, ArrayRef); 4] = [
        ("view", Arc::new(StringViewArray::from(vec!["a"]))),
        (
            "coded",
            Arc::new(DictionaryArray::<Int32Type>::from_iter(["b"])),
        ),
        (
            "list",
            Arc::new(LargeListArray::from_iter_primitive::<Int32Type, _, _>([
                Some([Some(1)]),
            ])),
        ),
        (
            "at",
            Arc::new(TimestampMillisecondArray::from(vec![1500]).with_timezone("+02:00")),
        ),
    ];
    let outcome = run_flow(
        "SELECT *, view || coded AS both FROM source",
        &RecordBatch::try_from_iter(columns).unwrap(),
    );
    let ty = "struct<view:string,coded:string,list:array<int>,at:timestamp,both:string>";
    assert_eq!(render::struct_name(outcome.rows.schema().fields()), ty);
    assert_eq!(
        rendered(&outcome.rows),
        json!([["a", "b", ["1"], "1970-01-01 00:00:01.500000", "ab"]])
    );
}

#[test]
fn a_row_that_spark_would_answer_fails_rather_than_give_another_answer() {
    let outcome = run_flow(
        "SELECT try_cast(col1 AS STRING) AS text FROM source",
        &rows("VALUES (X'FF'), (X'41')"),
    );
    assert_eq!(rendered(&outcome.rows), json!([["A"]]));
    assert!(outcome.failed[0].cause.contains("not UTF-8"));
}

#[test]
fn one_row_cannot_ask_for_all_the_memory() {
    let source = rows("VALUES (2), (2147483647)");
    for greedy in [
        "repeat('ab', col1)",
        "lpad('a', col1)",
        "space(col1)",
        "sequence(1, col1)",
        "array_repeat(1, col1)",
        "array_repeat(repeat('x', 3000), least(col1, 3000))",
    ] {
        let outcome = run_flow(&format!("SELECT {greedy} AS r FROM source"), &source);
        assert_eq!(outcome.source_rows.values(), &[0], "{greedy}");
        assert!(
            outcome.failed[0].cause.contains("over the limit"),
            "{greedy}"
        );
    }
}

#[test]
fn a_lookup_is_read_once_and_only_its_needed_columns() {
    let scans = Arc::new(Mutex::new(Vec::new()));
    let (noted, kinds) = (
        scans.clone(),
        table("Kinds", vec![KINDS.slice(0, 2), KINDS.slice(2, 4)]),
    );
    let lookup = Table {
        name: kinds.name.clone(),
        schema: kinds.schema.clone(),
        scan: Arc::new(move |columns| {
            noted.lock().push(columns.to_vec());
            (kinds.scan)(columns)
        }),
    };
    let loaded = load(
        "SELECT rate FROM source JOIN kinds USING (id)",
        &SOURCE,
        &[lookup],
    );
    for _ in 0..2 {
        assert_eq!(
            loaded.run(&SOURCE, now()).unwrap().source_rows.values(),
            &[0, 0, 2, 4]
        );
    }
    assert_eq!(*scans.lock(), [vec![0, 2]]);
    assert!(loaded.memory_bytes() > 0);
}

fn load_error(lookup: Table, limits: &Limits) -> Error {
    let query = FlowQuery::plan(
        "SELECT col FROM source JOIN numbers ON id = col",
        &SOURCE.schema(),
        &[lookup],
    )
    .unwrap();
    block_on(query.load(limits, now())).err().unwrap()
}

#[test]
fn a_lookup_that_does_not_fit_stops_the_flow_and_is_named() {
    let numbers = table("numbers", vec![rows("SELECT explode(sequence(1, 50000))")]);
    let error = load_error(
        numbers,
        &Limits {
            memory_bytes: 1 << 20,
            ..limits()
        },
    );
    assert!(
        matches!(&error, Error::Stop(message) if message.contains("`numbers` do not fit in 1 MiB")),
        "{error}"
    );
}

#[test]
fn a_lookups_row_that_fails_stops_the_flow_and_the_lookup_is_named() {
    let numbers = table("numbers", vec![rows("SELECT 'x' AS col")]);
    let message = "in the lookup `numbers`: 'x' cannot be cast to bigint";
    assert_eq!(load_error(numbers, &limits()).to_string(), message);
}

#[test]
fn a_join_by_the_time_uses_the_time_of_each_run() {
    let offers = table(
        "offers",
        vec![rows(
            "SELECT 1 AS id, TIMESTAMP'2026-05-04 04:00:00' AS ends",
        )],
    );
    let loaded = load(
        "SELECT id FROM source JOIN offers USING (id) WHERE ends > now()",
        &SOURCE,
        &[offers],
    );
    let count_at = |now| loaded.run(&SOURCE, now).unwrap().rows.num_rows();
    assert_eq!(
        (count_at(now()), count_at(now() + Duration::from_secs(3600))),
        (1, 0)
    );
}

#[test]
fn a_failure_of_storage_under_a_lookup_stays_one_to_retry() {
    let mut numbers = table("numbers", vec![rows("SELECT 1 AS col")]);
    numbers.scan =
        Arc::new(|_| futures::stream::iter([Err(Error::Retry("timed out".into()))]).boxed());
    assert!(
        matches!(load_error(numbers, &limits()), Error::Retry(message) if message == "timed out")
    );
}

#[test]
fn one_failing_row_in_a_column_of_sound_ones_costs_only_itself() {
    let amounts = (0..1000).map(|row| if row == 700 { "n/a" } else { "12.50" });
    let amounts: ArrayRef = Arc::new(StringArray::from_iter_values(amounts));
    let source = RecordBatch::try_from_iter([("amount", amounts)]).unwrap();
    let query = "SELECT CAST(amount AS DECIMAL(18,2)) AS amount FROM source";
    let outcome = load(query, &source, &[]).run(&source, now()).unwrap();
    let failed: Vec<usize> = outcome.failed.iter().map(|failed| failed.row).collect();
    assert_eq!((failed, outcome.rows.num_rows()), (vec![700], 999));
}
