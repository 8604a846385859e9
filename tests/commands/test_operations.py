"""What an engineer on call runs: status, files, verify, retry, reload and adopt."""

import io
import shutil
import signal
from datetime import UTC, datetime
from urllib.parse import quote

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from localdev.waiting import wait_until
from support.feeds import DAY, HOUR, Feed, by_name, events, flags, ids_of, logs_of, records
from support.terminal import on_a_terminal


@pytest.fixture
def feed(landfall):
    return Feed(landfall)


def parquet(*ids, **constants):
    columns = {name: [value] * len(ids) for name, value in constants.items()}
    file = io.BytesIO()
    pq.write_table(pa.table({"id": [str(id) for id in ids], **columns}), file)
    return file.getvalue()


def differences(verification):
    return {name: found["kind"] for name, found in by_name(verification["differences"]).items()}


def test_a_year_of_mishaps_with_two_feeds_in_one_table(feed, landfall, tmp_path):
    (tmp_path / "landfall.toml").write_text(
        "".join(
            f'[streams.{name}]\nsource = "in/{name}"\ntable = "table"\n'
            f'checkpoint = "checkpoints/{name}"\n'
            for name in ("export", "telemetry")
        )
    )

    def export(command, *arguments, status=0):
        return landfall(command, "--stream", "export", *arguments, "--json", status=status).json()

    feed.write("telemetry/a.json", records(1, 2, device="pump"))
    feed.write("export/mon.parquet", parquet(10, 11))
    landfall("run")

    # The export gains two columns, and nothing stops.
    feed.write("export/tue.parquet", parquet(12, site="Oslo", load=0.5))
    landfall("run")
    assert [(row["site"], row["load"]) for row in feed.rows() if row["site"]] == [("Oslo", 0.5)]

    # A file is broken, named with its cause, mended and retried.
    feed.write("export/wed.parquet", parquet(13)[:-20])
    landfall("run", status=3)
    [broken] = export("files", "--state", "quarantined")
    assert broken["path"].endswith("export/wed.parquet")
    assert "parquet" in broken["error"].lower()
    assert export("status")[0]["quarantined"] == [{key: broken[key] for key in ("path", "error")}]
    feed.write("export/wed.parquet", parquet(13))
    assert export("retry")[0]["files_loaded"] == 1

    # Another was wrong.
    feed.write("export/mon.parquet", parquet(20, 21, 22))
    export("reload", "mon.parquet")
    assert feed.ids() == [1, 2, 12, 13, 20, 21, 22]
    landfall("verify")

    # Someone deletes rows.
    feed.delta().delete("id IN ('2', '21')")
    found = [differences(stream) for stream in landfall("verify", "--json", status=1).json()]
    assert found == [{"mon.parquet": "fewer_rows"}, {"a.json": "fewer_rows"}]

    # Someone deletes a checkpoint.
    shutil.rmtree(tmp_path / "checkpoints/export")
    feed.write("export/thu.parquet", parquet(14))
    feed.write("telemetry/b.json", records(3, device="pump"))
    stopped, running = landfall("run", "--json", status=1).json()
    assert (stopped["files_loaded"], running["files_loaded"]) == (0, 1)
    assert export("status", status=1)[0]["state"] == "stopped"
    assert export("adopt")[0]["files_adopted"] == 3
    landfall("run")
    assert feed.ids() == [1, 3, 12, 13, 14, 20, 22]
    export("verify")


def test_status_gives_totals_backlog_delay_and_throughput(feed):
    feed.write("a.json", records(1, 2, "x"))
    feed.write("b.json", records(3), age=HOUR)
    feed.write("c.parquet", "not Parquet")
    feed.run(status=3, schemaHints="id INT", maxFilesPerTrigger=1)
    waiting = feed.write("d.json", records(4))

    [status] = feed.ask("status")
    expected = {
        "state": "running",
        "last_batch": 3,
        "files_loaded": 2,
        "files_quarantined": 1,
        "rows": 4,
        "rows_rescued": 1,
        "numFilesOutstanding": 1,
        "numBytesOutstanding": waiting.stat().st_size,
    }
    assert expected.items() <= status.items()
    assert status["last_commit"] and status["last_backfill"]
    assert status["delay_ms"] >= HOUR * 1000
    assert [batch["rows"] for batch in status["recent_batches"]] == [3, 1]
    assert feed.ask("status", "--no-listing")[0]["numFilesOutstanding"] is None

    shown = feed.landfall("status", feed.table).stdout
    assert "c.parquet" in shown and "█" in shown


def test_status_says_why_a_stream_stopped_until_it_runs_again(feed):
    feed.fill([1])
    feed.run(schemaEvolutionMode="failOnNewColumns")
    feed.write("wider.json", records(2, colour="red"))
    feed.run(status=1, schemaEvolutionMode="failOnNewColumns")
    [status] = feed.ask("status", status=1)
    assert status["state"] == "stopped"
    assert "colour" in status["reason"] and "wider.json" in status["reason"]

    feed.run()
    assert feed.ask("status")[0]["state"] == "running"


def test_each_batch_logs_its_progress_and_writes_its_counts_to_the_commit(feed):
    feed.write("a.json", records(1, 2))
    second = feed.write("b.json", records(3))
    result = feed.landfall("run", "in", "table", *flags(maxFilesPerTrigger=1))

    lines = events(logs_of(result), "batch")
    assert [(line["batchId"], line["numInputRows"]) for line in lines] == [(1, 2), (2, 1)]
    assert [line["numFilesOutstanding"] for line in lines] == [1, 0]
    assert lines[0]["numBytesOutstanding"] == second.stat().st_size
    assert all(isinstance(line["batchDuration"], int) for line in lines)

    metrics = [commit["operationMetrics"] for commit in feed.delta().history(2)]
    assert [(it["numOutputRows"], it["numSourceFiles"]) for it in metrics] == [
        ("1", "1"),
        ("2", "1"),
    ]


def test_the_backlog_of_a_progress_line_counts_every_file_that_waits(feed):
    feed.fill(range(5))
    result = feed.landfall("run", "in", "table", *flags(maxFilesPerTrigger=1))
    assert [line["numFilesOutstanding"] for line in logs_of(result)] == [4, 3, 2, 1, 0]


def test_files_describes_each_file_and_filters_by_state_path_and_time(feed):
    early = feed.write("jan/a.json", records(1, "x"))
    feed.run(schemaHints="id INT")
    between = datetime.now(UTC).isoformat()
    feed.write("feb/b.json", records(2))
    feed.write("feb/c.parquet", "not Parquet")
    feed.run(status=3)

    file = by_name(feed.ask("files"))["a.json"]
    expected = {"path": str(early), "state": "loaded", "size": early.stat().st_size, "batch": 1}
    assert {**expected, "rows": 2, "rows_rescued": 1, "error": None}.items() <= file.items()
    assert file["etag"] and file["discovery_time"] <= file["commit_time"]

    def names(*filters):
        return list(by_name(feed.ask("files", *filters)))

    assert names("--state", "quarantined") == ["c.parquet"]
    assert names("--path", "*.json") == ["b.json", "a.json"]
    assert names("--path", "feb", "--state", "loaded") == ["b.json"]
    assert names("--since", between) == ["b.json", "c.parquet"]
    assert names("--until", between) == ["a.json"]
    assert len(names("--since", "1 day")) == 3
    assert names("--until", "1 day") == []


def test_verify_names_each_kind_of_difference(feed):
    for id, name in enumerate(["sound", "touched", "changed", "fewer", "more"]):
        feed.write(f"{name}.json", records(id))
    feed.run()
    assert feed.ask("verify")[0]["differences"] == []

    feed.write("broken.parquet", "not Parquet")
    feed.run(status=3)
    feed.write("new.json", records(9))
    feed.write("touched.json", records(1))
    feed.write("changed.json", records(7))
    feed.delta().delete("id = '3'")
    again = pa.table({"id": ["4"], "_source_file": [str(feed.source / "more.json")]})
    write_deltalake(feed.table, again, mode="append", schema_mode="merge")

    assert differences(*feed.ask("verify", status=1)) == {
        "broken.parquet": "quarantined",
        "changed.json": "changed",
        "fewer.json": "fewer_rows",
        "more.json": "more_rows",
        "new.json": "never_loaded",
    }


def test_verify_gives_totals_by_hour(feed):
    feed.write("a.json", records(1, 2), age=DAY)
    feed.write("b.json", records(3))
    feed.run()
    hours = feed.ask("verify")[0]["hours"]
    totals = [(hour["files_loaded"], hour["rows_read"], hour["rows_in_table"]) for hour in hours]
    assert totals == [(1, 2, 2), (1, 1, 1)]


def test_rows_that_lack_an_expected_column_load_and_show_as_a_figure(feed):
    feed.write("a.json", records(*range(97), device_id="pump") + records(97, 98, device_id=None))
    feed.write("b.json", records(99))
    result = feed.landfall("run", "in", "table", *flags(expectNotNull="device_id"))

    assert feed.ids() == list(range(100))
    assert events(logs_of(result), "batch")[0]["numRowsWithout"] == {"device_id": 3}
    for command in ("status", "verify"):
        assert feed.ask(command)[0]["expect_not_null"] == {"device_id": {"rows": 100, "nulls": 3}}
        assert "(3.0%) without device_id" in feed.landfall(command, feed.table).stdout


def test_reloaded_rows_count_once_among_those_that_lack_a_column(feed):
    feed.write("a.json", records(1, device_id="pump"))
    feed.write("b.json", records(2, 3))
    feed.run(expectNotNull="device_id")
    feed.write("b.json", records(2, device_id="fan") + records(3))
    feed.ask("reload", "b.json")
    assert feed.ask("status")[0]["expect_not_null"] == {"device_id": {"rows": 3, "nulls": 1}}


def test_retry_reads_the_chosen_quarantined_files_with_todays_options(feed):
    feed.write("a.json", records(1) + "{malformed\n")
    feed.write("b.json", records(2) + "{malformed\n")
    feed.run(status=3, mode="FAILFAST")
    version = feed.delta().version()

    assert list(by_name(feed.ask("retry", "--dry-run"))) == ["a.json", "b.json"]
    assert feed.delta().version() == version
    assert feed.ask("retry", status=3)[0]["files_quarantined"] == 2

    feed.ask("retry", "a.*", mode="DROPMALFORMED")
    assert feed.ids() == [1]
    assert list(by_name(feed.ask("files", "--state", "quarantined"))) == ["b.json"]


def test_an_option_given_to_one_retry_does_not_carry_over(feed):
    feed.write("a.json", records(1) + "{malformed\n")
    feed.write("b.json", records(2) + "{malformed\n")
    feed.run(status=3, mode="FAILFAST")
    said = feed.landfall("retry", feed.table, "a.json", "-o", "mode=DROPMALFORMED").stderr
    assert "this command alone has the given `mode`" in said and "landfall run TABLE" in said
    assert "this command alone" not in feed.landfall("retry", feed.table, status=3).stderr
    assert feed.ids() == [1]


def test_retry_takes_the_options_of_the_last_run_even_if_that_loaded_nothing(feed):
    feed.write("a.json", records(1) + "{malformed\n")
    feed.run(status=3, mode="FAILFAST")
    feed.run(mode="DROPMALFORMED")
    feed.ask("retry")
    assert feed.ids() == [1]


def test_reload_replaces_only_the_chosen_files_rows_in_one_commit(feed):
    for id, name in enumerate(["jan/a.json", "jan/b.json", "feb/c.json"]):
        feed.write(name, records(id))
    feed.run(maxFilesPerTrigger=2)
    for id, name in enumerate(["jan/a.json", "jan/b.json", "feb/c.json"], 10):
        feed.write(name, records(id, id + 10))
    version = feed.delta().version()

    assert list(by_name(feed.ask("reload", "jan/*", "--dry-run"))) == ["a.json", "b.json"]
    assert feed.delta().version() == version

    feed.ask("reload", "jan/*", maxFilesPerTrigger=1)
    assert (feed.ids(), feed.delta().version()) == ([2, 10, 11, 20, 21], version + 1)
    assert feed.run()["files_loaded"] == 0


@pytest.mark.parametrize("content", [None, "not Parquet"], ids=["gone", "broken"])
def test_a_reload_that_cannot_read_its_file_keeps_the_rows(feed, content):
    path = feed.write("a.parquet", parquet(1))
    feed.run()
    path.write_text(content) if content else path.unlink()
    assert "a.parquet" in feed.ask("reload", "*", status=1)[0]["error"]
    assert feed.ids() == [1]
    assert feed.ask("files")[0]["state"] == "loaded"


@pytest.mark.parametrize("glob", [[], ["nothing*"]])
def test_reload_needs_a_glob_that_matches(feed, glob):
    feed.fill([1])
    feed.run()
    feed.ask("reload", *glob, status=2)


def test_retry_and_reload_are_safe_beside_a_running_stream(feed):
    feed.fill([0])
    feed.write("strict.json", records(100) + "{malformed\n")
    feed.run(status=3, mode="FAILFAST")
    with feed.watch(mode="FAILFAST", maxFilesPerTrigger=1) as watch:
        feed.fill(range(1, 16))
        watch.wait_for_rows(1)
        feed.ask("reload", "00*")
        feed.ask("retry", mode="DROPMALFORMED")
        watch.wait_for_rows(15)
        watch.stop()
    assert feed.ids() == [*range(16), 100]
    feed.ask("verify")


def test_adopt_rebuilds_a_lost_checkpoint_and_reload_still_works(feed):
    feed.fill(range(3))
    feed.run()
    shutil.rmtree(feed.checkpoint)
    (feed.source / "000.json").unlink()
    feed.fill([3])

    [adopted] = feed.landfall("adopt", "in", "table", "--json").json()
    assert (adopted["files_adopted"], adopted["rows"], adopted["files_gone"]) == (3, 3, 1)
    assert feed.run()["files_loaded"] == 1
    feed.write("001.json", records(11))
    feed.ask("reload", "001.json")
    assert feed.ids() == [0, 2, 3, 11]
    feed.ask("verify")


@pytest.mark.parametrize(("age", "expected"), [(0, [1, 2]), (3600, [1])])
def test_an_adopted_name_that_was_gone_loads_only_a_file_written_since(feed, age, expected):
    feed.write("export.json", records(1))
    feed.run()
    shutil.rmtree(feed.checkpoint)
    (feed.source / "export.json").unlink()
    feed.landfall("adopt", "in", "table")
    feed.write("export.json", records(2), age=age)
    feed.run(allowOverwrites=True, onOverwrite="replace")
    assert feed.ids() == expected


def test_adopt_leaves_an_existing_checkpoint_alone(feed):
    feed.fill([1])
    feed.run()
    assert "already" in feed.landfall("adopt", "in", "table", status=2).stderr
    assert feed.run()["files_loaded"] == 0


@pytest.mark.parametrize("mount", [None, "dbfs:/mnt/landing"])
def test_adopt_takes_over_a_table_that_spark_filled(feed, mount):
    names = ["plain.json", "März 2026/a b.json", "100%.json", "a b.json", "a%20b.json"]
    for id, name in enumerate(names):
        feed.write(name, records(id))
    root = mount or f"file:{quote(str(feed.source))}"
    rows = [
        {"id": str(id), "origin": {"file_path": f"{root}/{quote(name)}"}}
        for id, name in enumerate(names)
    ]
    write_deltalake(feed.table, pa.Table.from_pylist(rows))
    feed.write("new.json", records(5))

    spelling = ["--recorded-as", mount] if mount else []
    feed.landfall("adopt", "in", "table", "--column", "origin.file_path", *spelling)
    feed.run()
    assert feed.ids() == list(range(6))
    feed.ask("verify")
    feed.ask("reload", "plain.json", status=1)  # Its rows could not be found to be replaced.


@pytest.mark.parametrize("column", ["id", "absent"])
def test_adopt_with_the_wrong_column_changes_nothing(feed, column):
    write_deltalake(feed.table, pa.table({"id": ["1"]}))
    assert column in feed.landfall("adopt", "in", "table", "--column", column, status=2).stderr
    assert (feed.delta().version(), (feed.checkpoint / "metadata").exists()) == (0, False)


@pytest.mark.parametrize("by", [signal.SIGINT, signal.SIGTERM], ids=lambda by: by.name)
def test_watch_loads_files_as_they_come_and_ends_on_a_signal(feed, by):
    with feed.watch() as watch:
        for id in range(2):
            feed.fill([id])
            watch.wait_for_rows(id + 1)
        [summary] = watch.stop(by)
    assert (summary["files_loaded"], feed.ids()) == (2, [0, 1])


def test_watch_waits_for_a_growing_file_to_settle(feed):
    written = []
    with (feed.source / "growing.json").open("w", buffering=1) as growing:

        def grow():
            written.append(len(written) + 1)
            growing.write(records(written[-1]))

        grow()
        feed.fill([0])
        with feed.watch(interval="1s") as watch:
            # The other file's batch shows that two listings have passed over this one.
            wait_until(lambda: grow() or events(watch.logs, "batch"), "the settled file to load")
            watch.wait_for_rows(1 + len(written))
    assert ids_of(feed.rows()) == [0, *written]


def test_watch_reports_what_its_last_listing_passed_over(feed):
    feed.write("_hidden.json", records(9))
    feed.fill([1])
    with feed.watch() as watch:
        watch.wait_for_rows(1)
        feed.fill([2])
        watch.wait_for_rows(2)
        [summary] = watch.stop()
    assert summary["files_ignored"] == 1
    assert summary["files_put_off"] <= 1  # The signal may cut the last listing short.


def test_run_on_a_terminal_speaks_plainly_and_ends_cleanly(feed):
    # Many times, because the progress bar's task races with the end of the process.
    for id in range(25):
        feed.fill([id])
        status, shown = on_a_terminal(feed.landfall, "run", "in", "table")
        assert status == 0, shown
        assert "loaded 1 file with 1 row" in shown and "numInputRows" not in shown
