//! Two writers, with one of them held at the worst moment.

use std::sync::Arc;

use landfall_base::error::Result;
use landfall_delta::{Commit, Thoroughness, Verdict};
use landfall_engine::discovery::Candidate;
use landfall_engine::stream::{Intent, Report, Stream};
use object_store::ObjectStoreExt;
use serde_json::json;

use crate::support::lake::{Lake, Script, run};
use crate::support::store::Verb;
use crate::traps::FIRST_BATCH;

async fn load(stream: &Stream, name: &str, intent: Intent) -> Result<Report> {
    stream
        .loader
        .load(
            vec![Candidate::named(stream.config.source.file(name))],
            intent,
        )
        .await
}

/// Loads `slow` and `quick` on two instances. The slow one decodes first and commits last.
async fn race(slow: &str, quick: &str) -> Lake {
    let (lake, script) = (Lake::default(), Script::pausing(Verb::Put, "offsets/"));
    lake.put("in/slow.json", slow).await;
    lake.put("in/quick.json", quick).await;
    let (one, other) = (lake.stream_with(&script, &[]), lake.stream(&[]));
    script
        .interleave(
            load(&one, "slow.json", Intent::Load),
            load(&other, "quick.json", Intent::Load),
        )
        .await
        .unwrap();
    lake
}

#[tokio::test(flavor = "multi_thread")]
async fn columns_that_two_instances_add_at_once_are_both_in_the_table() {
    let lake = race(r#"{"a": 1}"#, r#"{"b": 2}"#).await;
    let schema = lake.stream(&[]).table.open_existing().await.unwrap().schema;
    assert_eq!(
        schema
            .fields
            .iter()
            .take(2)
            .map(|field| field.name.as_str())
            .collect::<Vec<_>>(),
        ["b", "a"]
    );
    assert_eq!(
        [lake.column("a").await, lake.column("b").await],
        [[json!(1), json!(null)], [json!(2), json!(null)]]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn of_two_types_for_one_column_the_first_commit_wins_and_the_other_fits_to_it() {
    assert_eq!(
        race(r#"{"a": "12"}"#, r#"{"a": 7}"#)
            .await
            .column("a")
            .await,
        [12, 7]
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn a_warm_instance_notices_that_the_log_has_lost_another_instances_commit() {
    let lake = Lake::default();
    let (warm, other) = (lake.stream(&[]), lake.stream(&[]));
    for (stream, name) in [(&warm, "a.json"), (&other, "b.json")] {
        lake.put(&format!("in/{name}"), r#"{"id": 1}"#).await;
        load(stream, name, Intent::Load).await.unwrap();
    }
    lake.0
        .delete(&format!("table/_delta_log/{:020}.json", 2).into())
        .await
        .unwrap();
    lake.put("in/c.json", r#"{"id": 3}"#).await;
    let refusal = load(&warm, "c.json", Intent::Load)
        .await
        .unwrap_err()
        .to_string();
    assert!(refusal.contains("the log has lost entries"), "{refusal}");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_commit_while_a_cold_instance_opens_is_not_taken_for_a_loss_from_the_log() {
    let (lake, script) = (Lake::default(), Script::pausing(Verb::List, "commits"));
    for (id, name) in [(1, "a"), (2, "b"), (3, "c")] {
        lake.put(&format!("in/{name}.json"), format!(r#"{{"id": {id}}}"#))
            .await;
    }
    let (cold, other) = (lake.stream_with(&script, &[]), lake.stream(&[]));
    load(&lake.stream(&[]), "a.json", Intent::Load)
        .await
        .unwrap();
    script
        .interleave(
            load(&cold, "c.json", Intent::Load),
            load(&other, "b.json", Intent::Load),
        )
        .await
        .unwrap();
    assert_eq!(lake.column("id").await, [1, 2, 3]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_batch_that_waited_behind_a_lost_race_is_checked_against_the_winner() {
    let (lake, script) = (
        Lake::default(),
        Script::pausing(Verb::PutIfAbsent, FIRST_BATCH),
    );
    lake.put("in/a.json", r#"{"id": 1}"#).await;
    lake.put("in/b.json", r#"{"id": 2}"#).await;
    let (slow, quick) = (lake.stream_with(&script, &[]), lake.stream(&[]));
    let both = async {
        let (a, b) = tokio::join!(
            Box::pin(load(&slow, "a.json", Intent::Load)),
            Box::pin(load(&slow, "b.json", Intent::Load))
        );
        a.unwrap().files_loaded + b.unwrap().files_loaded
    };
    assert_eq!(script.interleave(both, Box::pin(run(&quick))).await, 0);
    assert_eq!(lake.column("id").await, [1, 2]);
}

/// A table of three small files, and a foreign DELETE of the rows of `1.json`.
async fn table_and_delete(lake: &Lake) -> impl Future {
    let stream = lake.stream(&[]);
    for id in 1..=3 {
        lake.put(&format!("in/{id}.json"), format!(r#"{{"id": {id}}}"#))
            .await;
        if id > 1 {
            run(&stream).await.unwrap();
        }
    }
    async move {
        let rewrite = stream
            .table
            .rewrite_without(Arc::new([stream.config.source.file("1.json")].into()))
            .await
            .unwrap();
        let delete = Commit {
            operation: "DELETE",
            adds: rewrite.adds,
            removes: rewrite.removes,
            ..Commit::default()
        };
        assert_eq!(
            stream
                .table
                .commit(&mut stream.table.open_existing().await.unwrap(), delete)
                .await
                .unwrap(),
            Verdict::Won
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn compaction_that_loses_to_a_delete_brings_no_row_back() {
    let (lake, script) = (
        Lake::default(),
        Script::pausing(Verb::PutIfAbsent, "_delta_log/"),
    );
    let (delete, stream) = (
        table_and_delete(&lake).await,
        lake.stream_with(&script, &[]),
    );
    script
        .interleave(stream.table.compact(Thoroughness::Full, None), delete)
        .await
        .unwrap();
    assert_eq!(lake.column("id").await, [2, 3]);
    let mut data_files = lake.names("table").await;
    data_files.retain(|path| path.extension() == Some("parquet"));
    let committed = lake.actions("add").await;
    assert_eq!(data_files.len(), committed.len(), "a merged file is left");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reload_that_loses_to_a_delete_starts_again_and_brings_no_row_back() {
    let (lake, script) = (
        Lake::default(),
        Script::pausing(Verb::PutIfAbsent, "_delta_log/"),
    );
    let (delete, stream) = (
        table_and_delete(&lake).await,
        lake.stream_with(&script, &[]),
    );
    lake.put("in/2.json", r#"{"id": 22}"#).await;
    script
        .interleave(load(&stream, "2.json", Intent::Reload), delete)
        .await
        .unwrap();
    assert_eq!(lake.column("id").await, [22, 3]);
}
