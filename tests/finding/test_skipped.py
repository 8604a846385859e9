"""Nothing is passed over in silence: not a file, not a title, and not an option."""

import os
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from support.feeds import DAY, Feed, events, flags, logs_of, records

NOT_UTF8 = os.fsdecode(b"K\xf6ln.json")


@pytest.fixture
def feed(landfall):
    return Feed(landfall)


@pytest.fixture
def unprivileged_feed(landfall, tmp_path):
    """A feed whose commands heed permissions, even where the tests run as root."""
    if os.geteuid() != 0:
        return Feed(landfall)
    wrapper = tmp_path / "unprivileged"
    wrapper.write_text(
        "#!/bin/sh\nexec setpriv --bounding-set=-dac_override,-dac_read_search --inh-caps=-all "
        f'{shlex.quote(str(landfall.binary))} "$@"\n'
    )
    wrapper.chmod(0o755)
    return Feed(replace(landfall, binary=wrapper))


def warnings_of_run(feed, event, **options):
    result = feed.landfall("run", feed.source, feed.table, "--json", *flags(**options))
    return [log["message"] for log in events(logs_of(result), event) if log["level"] == "WARN"]


def moving_to(folder):
    return {
        "cleanSource": "MOVE",
        "cleanSource.moveDestination": folder,
        "cleanSource.retentionDuration": "0s",
    }


def skipped(feed, verification):
    """The names that `verify` gives for each kind."""
    return {
        group["kind"]: [file["path"].removeprefix(f"{feed.source}/") for file in group["files"]]
        for group in verification["skipped"]
    }


def test_what_a_rule_skips_is_counted_and_named_and_is_no_difference(feed):
    feed.write("titled.csv", "Report of March\nid,port\n1,Oslo\n2,Kiel\n")
    feed.write("empty.csv", "")
    feed.write("_draft.csv", "")
    feed.write("notes.txt", "text")
    feed.write("old.csv", "id\n3\n", age=20 * 365 * DAY)
    (feed.source / "latest").symlink_to(feed.source)

    summary = feed.run(pathGlobFilter="*.csv", modifiedAfter="2020-01-01")

    counts = {name: count for name, count in summary.items() if name.startswith("files_") and count}
    assert counts == {
        "files_loaded": 1,
        "files_with_title": 1,
        "files_empty": 1,
        "files_ignored": 1,
        "files_filtered": 3,
    }
    [verification] = feed.ask("verify")
    assert verification["differences"] == []
    assert skipped(feed, verification) == {
        "title": ["titled.csv"],
        "empty": ["empty.csv"],
        "hidden": ["_draft.csv"],
        "filtered": ["latest/", "notes.txt", "old.csv"],
    }
    assert "Report of March" in feed.landfall("verify", feed.table).stdout


def test_verify_counts_all_that_is_skipped_and_names_the_first_hundred(feed):
    feed.fill(range(102))
    feed.run(pathGlobFilter="000.json")
    [[group]] = [verification["skipped"] for verification in feed.ask("verify")]
    assert (group["kind"], group["count"], len(group["files"])) == ("filtered", 101, 100)


def name_that_is_not_utf8(source):
    (source / NOT_UTF8).write_text(records(9))
    return "K\\xF6ln.json"


def folder_that_is_not_utf8(source):
    (source / NOT_UTF8).mkdir()
    return "K\\xF6ln.json/"


def link_that_loops(source):
    (source / "loop.json").symlink_to("loop.json")
    return "loop.json"


def folder_without_permission(source):
    (source / "locked").mkdir(mode=0)
    return "locked/"


def path_that_is_too_long(source):
    half = "/".join(["d" * 250] * 10)
    for top in ("d", "e"):
        (source / top / half).mkdir(parents=True)
    (source / "e").rename(source / "d" / half / "e")
    return f"d/{half}/e/"


@pytest.mark.parametrize(
    "make_fault",
    [
        name_that_is_not_utf8,
        folder_that_is_not_utf8,
        link_that_loops,
        folder_without_permission,
        path_that_is_too_long,
    ],
)
def test_what_cannot_be_listed_keeps_nothing_else_back_and_is_a_difference(
    unprivileged_feed, make_fault
):
    feed = unprivileged_feed
    feed.write("A.json", records(1))
    feed.write("z.json", records(2))
    path = f"{feed.source}/{make_fault(feed.source)}"

    [warning] = warnings_of_run(feed, "file_skipped")

    assert warning.startswith(path)
    assert feed.ids() == [1, 2]
    assert feed.run()["files_unlistable"] == 1
    [verification] = feed.ask("verify", status=1)
    [difference] = verification["differences"]
    assert difference["kind"] == "unlistable" and difference["path"].startswith(path)


def test_what_cannot_be_listed_is_no_difference_if_it_would_not_be_chosen(unprivileged_feed):
    feed = unprivileged_feed
    feed.write("a.csv", "id\n1\n")
    feed.write(NOT_UTF8, records(2))
    (feed.source / ".Trash").mkdir(mode=0)

    assert feed.run(pathGlobFilter="*.csv")["files_unlistable"] == 0
    [verification] = feed.ask("verify")
    assert skipped(feed, verification) == {"filtered": ["K\\xF6ln.json"], "hidden": [".Trash/"]}


def test_a_file_that_could_not_be_listed_is_not_left_behind_the_watermark(feed):
    feed.write("new.json", records(1))
    unlistable = feed.write(NOT_UTF8, records(2), age=30 * DAY)
    feed.run(maxFileAge="7 days")

    unlistable.rename(feed.source / "Koeln.json")
    feed.run(maxFileAge="7 days")
    assert feed.ids() == [1, 2]


def test_a_read_only_folder_does_not_keep_the_others_from_being_cleaned(unprivileged_feed):
    feed = unprivileged_feed
    feed.write("a/kept.json", records(1)).parent.chmod(0o555)
    feed.write("b/cleaned.json", records(2))
    clean = {"cleanSource": "DELETE", "cleanSource.retentionDuration": "0s"}

    [warning] = warnings_of_run(feed, "file_not_cleaned", **clean)

    assert "a/kept.json" in warning and "permissions" in warning
    assert feed.left_in_source() == ["a/kept.json"]


def test_a_file_that_could_not_be_deleted_is_copied_once_and_never_loads_again(
    unprivileged_feed, tmp_path
):
    feed = unprivileged_feed
    kept = feed.write("a/kept.json", records(1))
    kept.parent.chmod(0o555)
    for _ in range(2):
        feed.run(**moving_to(tmp_path / "done"))
    assert [path.name for path in (tmp_path / "done/a").iterdir()] == ["kept.json"]

    kept.write_text(records(1, 2))
    feed.run()
    assert feed.ids() == [1]


def test_a_file_that_cannot_be_copied_does_not_keep_later_ones_from_being_moved(
    unprivileged_feed, tmp_path
):
    feed = unprivileged_feed
    locked = feed.write("a.json", records(1))
    feed.write("b.json", records(2))
    feed.run()
    locked.chmod(0)

    assert "a.json could not be moved" in feed.run(1, **moving_to(tmp_path / "done"))["error"]
    assert feed.left_in_source() == ["a.json"]


def test_a_checkpoint_that_cannot_be_written_leaves_no_data_files(unprivileged_feed):
    feed = unprivileged_feed
    feed.write("a.json", records(1))
    feed.run()
    feed.write("b.json", records(2))
    Path(f"{feed.table}_checkpoint/offsets").chmod(0o555)

    feed.run(status=1)

    assert len(list(Path(feed.table).glob("*.parquet"))) == 1
    assert feed.ids() == [1]


def test_a_run_that_lacks_an_option_of_the_last_is_warned(feed):
    options = {"pathGlobFilter": "*.json", "timeZone": "Europe/Oslo", "maxFilesPerTrigger": 5}
    feed.fill([1])
    assert warnings_of_run(feed, "options_forgotten", **options) == []
    assert warnings_of_run(feed, "options_forgotten", **options) == []

    [warning] = warnings_of_run(feed, "options_forgotten", pathGlobFilter="*")

    assert "the last run had `timeZone=Europe/Oslo`, and" in warning


def test_inferring_types_once_columns_exist_leads_to_alter(feed):
    feed.fill([1])
    feed.run()
    [warning] = warnings_of_run(feed, "schema_warning", inferColumnTypes=True)
    assert "landfall alter" in warning
    assert warnings_of_run(feed, "schema_warning", inferColumnTypes=True, timeZone="UTC") == []


def test_an_option_without_effect_is_warned_of(feed):
    feed.fill([1])
    options = {"format": "json", "sep": ";", "inferTimestamp": True}
    assert warnings_of_run(feed, "option_without_effect", **options) == [
        "`inferTimestamp` has no effect: it needs `inferColumnTypes=true`",
        "`sep` has no effect: `format=json` does not use it",
    ]


def test_a_source_that_holds_nothing_to_choose_is_warned_of(feed):
    [warning] = warnings_of_run(feed, "source_empty")
    assert f"{feed.source} holds nothing" in warning

    feed.fill([1])
    [warning] = warnings_of_run(feed, "source_empty", pathGlobFilter="*.JSON")
    assert "`pathGlobFilter`" in warning

    assert warnings_of_run(feed, "source_empty") == []
    assert warnings_of_run(feed, "source_empty") == []


def test_a_source_that_has_been_cleaned_out_is_not_warned_of(feed):
    clean = {"cleanSource": "DELETE", "cleanSource.retentionDuration": "0s"}
    feed.fill([1])
    feed.run(**clean)
    assert feed.left_in_source() == []
    assert warnings_of_run(feed, "source_empty", **clean) == []
