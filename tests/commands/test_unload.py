"""`unload`, and `reload` by time."""

import json
import shutil

import pytest

from support.feeds import DAY, Feed, by_name, events, logs_of, records
from support.flows import CLEANING, Lake
from support.uploads import Uploads

FAILED, USAGE, QUARANTINED = 1, 2, 3
BROKEN = '[{"id": "9"'


@pytest.fixture
def feed(landfall):
    """Three files, whose rows share a data file."""
    feed = Feed(landfall)
    feed.write("good.json", records(0))
    feed.write("test/a.json", records(1, 2))
    feed.write("test/b.json", records(3))
    feed.run()
    return feed


def states(feed):
    return {name: file["state"] for name, file in by_name(feed.ask("files")).items()}


def test_unload_takes_the_rows_out_in_one_commit_and_every_command_agrees(feed):
    version = feed.delta().version()
    assert feed.ask("unload", "test") == [
        {
            "stream": "table",
            "files_unloaded": 2,
            "rows_removed": 3,
            "batches": 1,
            "table_version": version + 1,
            "error": None,
        }
    ]
    assert feed.ids() == [0]
    assert feed.left_in_source() == ["good.json", "test/a.json", "test/b.json"]
    assert set(by_name(feed.ask("files", "--state", "unloaded"))) == {"a.json", "b.json"}
    [status] = feed.ask("status")
    assert (status["files_loaded"], status["files_unloaded"], status["rows"]) == (1, 2, 1)
    assert status["numFilesOutstanding"] == 0
    assert "2 unloaded" in feed.landfall("status", feed.table).stdout
    [verification] = feed.ask("verify")
    assert verification["differences"] == []
    assert [(it["kind"], it["count"]) for it in verification["skipped"]] == [("unloaded", 2)]


def test_a_dry_run_names_the_files_and_a_second_unload_changes_nothing(feed):
    version = feed.delta().version()
    assert set(by_name(feed.ask("unload", "test/*", "--dry-run"))) == {"a.json", "b.json"}
    assert feed.delta().version() == version
    feed.ask("unload", feed.source / "test/a.json")
    assert feed.ask("unload", "test/a.json")[0]["batches"] == 0
    assert feed.ids() == [0, 3]


@pytest.mark.parametrize("glob", [[], [""], ["/"], ["nothing*"], ["*/in/*"], ["in"], ["in//"]])
def test_a_glob_that_names_no_file_below_the_source_is_refused(feed, glob):
    feed.ask("unload", *glob, status=USAGE)
    assert feed.ids() == [0, 1, 2, 3]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"allowOverwrites": True},
        {"allowOverwrites": True, "onOverwrite": "replace"},
        {"followAppends": True},
        {"onDelete": "remove"},
    ],
    ids=str,
)
def test_an_unloaded_file_stays_out_whatever_becomes_of_it_until_a_reload(feed, options):
    feed.run(**options)
    feed.ask("unload", "test/a.json")
    (feed.source / "test/a.json").unlink()
    feed.run(**options)
    feed.write("test/a.json", records(1, 2, 4))

    result = feed.landfall("run", feed.table, "--json")
    assert feed.ids() == [0, 3]
    assert "was unloaded" in events(logs_of(result), "file_changed")[0]["message"]
    assert feed.ask("retry") == [feed.run(**options)]

    feed.ask("reload", "test/a.json")
    feed.run(**options)
    assert feed.ids() == [0, 1, 2, 3, 4]
    assert feed.ask("verify")[0]["differences"] == []
    assert feed.ask("status")[0]["files_unloaded"] == 0


def test_neither_a_notification_nor_a_backfill_loads_an_unloaded_file(stack, read_table):
    uploads = Uploads(stack, read_table, useManagedFileEvents="true", allowOverwrites="true")
    uploads.add("a.json", "b.json")
    stack.cli("run")
    stack.cli("unload", uploads.table, "b.json")
    stack.upload(uploads.blob("b.json"), records(1))
    uploads.notify("b.json")
    uploads.add("c.json")
    stack.cli("run")
    uploads.audit(without=["b.json"])
    assert uploads.states()["b.json"] == "unloaded"


def test_unloading_a_quarantined_file_settles_it(feed):
    feed.write("broken.json", BROKEN)
    feed.run(status=QUARANTINED)
    feed.ask("unload", "broken.json")
    assert feed.ask("verify")[0]["differences"] == []
    assert feed.ask("status")[0]["files_quarantined"] == 0


def test_after_a_reload_an_unloaded_file_fares_as_a_new_one_does(feed):
    feed.ask("unload", "test")
    (feed.source / "test/a.json").unlink()
    feed.write("test/b.json", BROKEN)
    feed.ask("reload", "*", status=QUARANTINED)
    assert states(feed) == {"good.json": "loaded", "a.json": "missing", "b.json": "quarantined"}
    feed.write("test/a.json", records(5))
    feed.run()
    assert feed.ids() == [0, 5]


def test_a_cleaned_file_can_be_unloaded_and_an_unloaded_one_is_not_cleaned(feed):
    feed.ask("unload", "test/a.json")
    feed.run(cleanSource="DELETE", **{"cleanSource.retentionDuration": "0s"})
    assert feed.left_in_source() == ["test/a.json"]
    feed.ask("unload", "test/b.json")
    assert feed.ids() == [0]
    feed.write("test/b.json", records(6))
    feed.ask("reload", "test/b.json")
    feed.ask("reload", "test/b.json")
    assert feed.ids() == [0, 6]


def test_max_file_age_never_forgets_an_unloaded_file(landfall):
    feed = Feed(landfall)
    feed.write("old.json", records(100), age=30 * DAY)
    feed.run()
    feed.ask("unload", "old.json")
    feed.run(maxFileAge="7d")
    # Enough batches for the state to be saved anew, which is when records are dropped.
    feed.fill(range(34))
    feed.run(maxFileAge="7d", maxFilesPerTrigger=1)
    assert list((feed.checkpoint / "state/generations").iterdir())
    feed.write("old.json", records(100))
    feed.run(maxFileAge="7d")
    assert 100 not in feed.ids()


def test_rows_that_a_restore_brings_back_are_named_and_a_reload_does_not_double_them(feed):
    version = feed.delta().version()
    feed.ask("unload", "test/a.json")
    feed.delta().restore(version)
    [difference] = feed.ask("verify", status=FAILED)[0]["differences"]
    assert difference["kind"] == "more_rows"
    feed.ask("reload", "test/a.json")
    assert feed.ids() == [0, 1, 2, 3]


def test_nothing_is_unloaded_if_one_files_rows_cannot_be_singled_out(feed):
    cleaning = {"cleanSource": "DELETE", "cleanSource.retentionDuration": "0s"}
    feed.run(**cleaning)
    feed.write("test/b.json", records(4))
    feed.run()
    result = feed.landfall("unload", feed.table, "test", status=FAILED)
    assert "b.json cannot be taken out" in result.stderr
    assert feed.ids() == [0, 1, 2, 3, 4]


def test_a_dry_run_already_says_that_the_table_is_append_only(feed):
    feed.delta().alter.set_table_properties({"delta.appendOnly": "true"})
    result = feed.landfall("unload", feed.table, "test", "--dry-run", status=FAILED)
    assert "append-only" in result.stderr


def test_unload_marks_a_first_format_checkpoint_so_that_its_release_refuses_it(feed):
    path = feed.checkpoint / "metadata"
    metadata = json.loads(path.read_text())
    del metadata["checksum"]
    path.write_text(json.dumps(metadata | {"format_version": 1}))
    feed.ask("unload", "test")
    assert json.loads(path.read_text())["format_version"] == 2


def test_unload_and_reload_carry_through_a_flow_and_its_rejects(landfall):
    lake = Lake(landfall)
    lake.stream()
    lake.flow(**CLEANING)
    lake.put_orders(range(10))
    lake.run()

    lake.ask("unload", "--stream", "raw", "000.json")
    summary = lake.run()
    assert (summary["rows_removed"], summary["rejects_removed"]) == (2, 2)
    lake.audit(range(5, 10))
    assert [it["differences"] for it in lake.ask("verify")] == [[], []]

    lake.ask("reload", "--stream", "raw", "000.json")
    lake.run()
    lake.audit(range(10))
    lake.ask("unload", "--flow", "clean", "*", status=USAGE)


def test_a_flow_that_writes_by_key_says_that_it_needs_a_rebuild(landfall):
    lake = Lake(landfall)
    lake.stream()
    lake.flow(write="upsert", keys="id", sequenceBy="_ingested_at")
    lake.put_orders(range(10))
    lake.run()
    lake.ask("unload", "--stream", "raw", "000.json")
    lake.run()
    assert "rebuild" in events(lake.logs, "replacement_not_undone")[0]["message"]
    lake.on_flow("rebuild")
    assert lake.ids("clean") == [5, 6, 7, 8, 9]


def test_reload_takes_the_files_that_files_lists_for_the_same_times(landfall):
    feed = Feed(landfall)
    for id in range(4):
        feed.fill([id])
        feed.run()
    times = [file["commit_time"] for file in feed.ask("files")]
    for id in range(4):
        feed.write(f"{id:03}.json", records(10 + id))
    between = ["--since", times[1], "--until", times[3]]

    assert feed.ask("reload", *between, "--dry-run") == feed.ask("files", *between)
    assert set(by_name(feed.ask("reload", "*2.json", *between, "--dry-run"))) == {"002.json"}
    feed.ask("reload", *between)
    assert feed.ids() == [0, 3, 11, 12]
    feed.ask("reload", "--until", times[1])
    assert feed.ids() == [3, 10, 11, 12]


def test_a_reload_by_time_leaves_unloaded_files_out(feed):
    feed.ask("unload", "test/a.json")
    assert feed.ask("reload", "--since", "1h")[0]["files_loaded"] == 2
    assert feed.ids() == [0, 3]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "needs a glob"),
        (["--since", "1h", "--until", "2h"], "must be before"),
        (["--until", "1h"], "committed in that time"),
    ],
)
def test_a_reload_that_can_choose_no_file_says_why(feed, arguments, message):
    assert message in feed.landfall("reload", feed.table, *arguments, status=USAGE).stderr


def test_adopt_knows_nothing_of_an_unload_and_its_dry_run_shows_that(feed):
    feed.ask("unload", "test/a.json")
    shutil.rmtree(feed.checkpoint)
    *files, _ = feed.landfall("adopt", feed.source, feed.table, "--dry-run", "--json").json()
    assert set(by_name(files)) == {"a.json"}


def test_a_glob_is_not_matched_against_the_folders_above_the_files(feed):
    feed.ask("unload", "test")
    feed.write(f"{feed.source.name}.json", records(4))
    feed.run()
    feed.ask("reload", f"*{feed.source.name}*")
    assert feed.ids() == [0, 4]


@pytest.mark.parametrize("glob", ["{source}/test/a.json", "{source.parent}/*/a.json"])
def test_a_full_path_names_files_too(feed, glob):
    feed.ask("unload", "test")
    feed.ask("reload", glob.format(source=feed.source))
    assert feed.ids() == [0, 1, 2]


@pytest.mark.parametrize("glob", ["in/test/a.json", "./in/*/a.*", "link/test/a.json"])
def test_a_path_from_the_current_folder_names_files_too(feed, glob):
    (feed.landfall.cwd / "link").symlink_to(feed.source)
    assert set(by_name(feed.ask("files", "--path", glob))) == {"a.json"}
    feed.ask("unload", glob)
    assert feed.ids() == [0, 3]
    feed.ask("reload", glob)
    assert feed.ids() == [0, 1, 2, 3]


def test_a_folder_in_the_source_comes_before_the_source_of_the_same_name(feed):
    feed.write("in/a.json", records(4))
    feed.ask("unload", "in/*", status=USAGE)
    feed.run()
    shutil.rmtree(feed.source / "in")
    feed.ask("unload", "in/*")
    assert feed.ids() == [0, 1, 2, 3]
    feed.ask("unload", "./in/good.json")
    assert feed.ids() == [1, 2, 3]


def test_a_url_names_a_file_in_any_of_its_spellings(stack, read_table):
    uploads = Uploads(stack, read_table, useManagedFileEvents="false")
    uploads.add("a.json", "b.json")
    stack.cli("run")
    url = f"az://{stack.landing.container_name}/{uploads.blob('b.json')}"
    stack.cli("unload", uploads.table, url)
    uploads.audit(without=["b.json"])


def test_an_encoded_url_names_the_file_that_it_spells(feed):
    feed.write("a b.json", records(4))
    feed.write("a%20b.json", records(5))
    feed.run()
    feed.ask("unload", (feed.source / "a b.json").as_uri())
    assert feed.ids() == [0, 1, 2, 3, 5]
    feed.ask("unload", feed.source / "a%20b.json")
    assert feed.ids() == [0, 1, 2, 3]


def test_files_matches_the_folders_above_the_source_only_if_the_glob_starts_there(feed):
    assert feed.ask("files", "--path", f"*{feed.source.parent.name}*") == []
    assert len(feed.ask("files", "--path", feed.source.parent / "*/a.json")) == 1
    for glob in "*/good.json", "*/in/good.json", "**/in/good.json":
        assert set(by_name(feed.ask("files", "--path", glob))) == {"good.json"}


def test_a_glob_that_begins_with_the_source_lists_no_file_of_an_earlier_one(feed):
    (feed.landfall.cwd / "later").mkdir()
    (feed.landfall.cwd / "later/c.json").write_text(records(4))
    feed.landfall("run", "later", feed.table)
    assert set(by_name(feed.ask("files", "--path", "later/*"))) == {"c.json"}


def test_a_retry_that_matches_nothing_names_its_glob(feed):
    feed.write("broken.json", BROKEN)
    feed.run(status=QUARANTINED)
    assert "that matches `other*`" in feed.landfall("retry", feed.table, "other*").stdout


@pytest.mark.parametrize("ending", [".json", "/x.json"])
def test_a_name_with_brackets_names_no_other_file(feed, ending):
    feed.write(f"a[1]{ending}", records(4))
    feed.write(f"a1{ending}", records(5))
    feed.run()
    name = f"a[1]{ending}".removesuffix("/x.json")
    feed.ask("unload", name)
    assert feed.ids() == [0, 1, 2, 3, 5]
    feed.ask("unload", "a[0-9]*")
    feed.ask("reload", name)
    assert feed.ids() == [0, 1, 2, 3, 4]


def test_explain_follows_the_dots_in_a_relative_path(feed):
    assert feed.ask("explain", "test/../good.json") == feed.ask("explain", "good.json")


def test_a_dry_run_says_that_the_stream_has_stopped(feed):
    feed.write("new.json", '{"surprise": 1}')
    feed.run(status=FAILED, schemaEvolutionMode="failOnNewColumns")
    assert "the stream has stopped" in feed.landfall("run", feed.table, "--dry-run").stdout
