"""`run TABLE` and `doctor TABLE`, which go on from the last run, and dry runs."""

import json
import shutil
from dataclasses import replace

import pytest
from deltalake import write_deltalake

from support.feeds import DAY, HOUR, Feed, by_name, flags, records
from support.flows import CLEANING, Lake
from support.uploads import Uploads

FAILED, USAGE = 1, 2
MOVING = {
    "cleanSource": "MOVE",
    "cleanSource_moveDestination": "done",
    "cleanSource_retentionDuration": "0s",
}


@pytest.fixture
def feed(landfall):
    return Feed(landfall)


@pytest.fixture
def elsewhere(landfall):
    """Runs the command in another folder."""
    (landfall.cwd / "elsewhere").mkdir()
    return replace(landfall, cwd=landfall.cwd / "elsewhere")


def dry_run(landfall, *arguments, status=0):
    """What it prints, once it is seen to have changed nothing in its folder."""

    def contents():
        return {path: path.stat().st_mtime_ns for path in [landfall.cwd, *landfall.cwd.rglob("*")]}

    before = contents()
    printed = landfall(*arguments, "--dry-run", "--json", status=status).json()
    assert contents() == before
    return printed


def actions(printed):
    files = by_name(line for line in printed if "action" in line)
    return {name: file["action"] for name, file in files.items()}


def test_run_table_keeps_the_source_and_the_options_from_any_folder(feed, elsewhere):
    feed.write("a.csv", "id|n\n1|2\n")
    feed.landfall("run", "in", "table", *flags(sep="|", pathGlobFilter="*.csv", **MOVING))
    feed.write("b.csv", "id|n\n2|3\n")
    feed.write("c.json", records(3))

    result = elsewhere("run", "../table")

    assert feed.ids() == [1, 2]
    assert "warning" not in result.stderr
    assert (feed.landfall.cwd / "done/b.csv").exists()
    assert list(elsewhere.cwd.iterdir()) == []


def test_an_option_given_to_run_table_holds_from_then_on(feed):
    feed.fill([1])
    feed.run()
    feed.ask("run", pathGlobFilter="002*")
    feed.fill([2, 3])
    feed.ask("run")
    assert feed.ids() == [1, 2]


def test_an_option_is_taken_back_by_its_default_or_by_a_run_with_the_source(feed):
    feed.fill([1])
    feed.run(pathGlobFilter="001*", recursiveFileLookup=False)
    feed.write("below/001.json", records(2))
    feed.ask("run", recursiveFileLookup=True)
    assert feed.ids() == [1, 2]
    feed.run()
    feed.fill([3])
    feed.ask("run")
    assert feed.ids() == [1, 2, 3]


def test_run_table_takes_the_last_source_and_a_checkpoint_that_is_elsewhere(feed):
    for day in "mon", "tue":
        feed.write(f"{day}/a.json", records(1))
        feed.landfall("run", f"in/{day}", "table", "--checkpoint", "state")
    feed.write("mon/b.json", records(2))
    feed.write("tue/b.json", records(3))
    feed.ask("run", "--checkpoint", "state")
    assert feed.ids() == [1, 1, 3]


@pytest.mark.parametrize("argument", ["in", "table"])
def test_with_no_last_run_it_says_what_is_needed_and_makes_nothing(feed, argument):
    feed.fill([1])
    assert "SOURCE and TABLE" in feed.landfall("run", argument, status=USAGE).stderr
    assert list(feed.landfall.cwd.iterdir()) == [feed.source]


def test_doctor_takes_a_table_as_run_does(feed, elsewhere):
    feed.fill([1])
    assert "SOURCE and TABLE" in feed.landfall("doctor", "table", status=USAGE).stderr
    feed.run()
    checks = elsewhere("doctor", "../table", "--json").json()
    assert checks == feed.landfall("doctor", "in", "table", "--json").json()
    assert "read 001.json" in [check["detail"] for check in checks]


def test_a_relative_destination_that_the_first_release_kept_must_be_given_again(feed):
    feed.fill([1])
    feed.run(**MOVING)
    path = feed.checkpoint / "metadata"
    metadata = json.loads(path.read_text())
    del metadata["checksum"]
    metadata["settings"]["cleanSource.moveDestination"] = "done"
    path.write_text(json.dumps(metadata))
    assert "again with -o" in feed.landfall("run", "table", status=USAGE).stderr
    feed.ask("run", **MOVING)
    feed.ask("run")


def test_run_table_does_not_clean_files_that_another_configured_stream_needs(landfall, elsewhere):
    lake = Lake(landfall)
    lake.stream(**MOVING)
    lake.stream("copy", source="in/raw")
    lake.put_orders(range(5))
    lake.run_all()
    lake.put_orders(range(5, 10))
    refusal = elsewhere("run", "../raw", status=USAGE).stderr
    assert "`copy`" in refusal and "--config" in refusal
    assert (landfall.cwd / "in/raw/005.json").exists()
    elsewhere("run", "../copy")

    lake.stream("copy")
    lake.run_all("raw")
    elsewhere("run", "../raw")


def test_a_stream_that_others_depend_on_is_known_as_such_without_its_notes(landfall, elsewhere):
    lake = Lake(landfall)
    lake.stream(**MOVING)
    lake.stream("copy", source="in/raw")
    lake.put_orders(range(5))
    lake.run_all()
    for note in landfall.cwd.glob("**/progress/*"):
        note.unlink()
    assert "`copy`" in elsewhere("run", "../raw", status=USAGE).stderr


def test_run_table_prefers_the_configuration_and_goes_on_with_a_flow_too(landfall, elsewhere):
    lake = Lake(landfall)
    lake.stream()
    lake.flow(**CLEANING)
    lake.put_orders(range(5))
    lake.run()
    lake.put_orders(range(5, 15))
    lake.stream(pathGlobFilter="00*")
    assert list(lake.run_all("raw")) == ["raw"]
    elsewhere("run", "../clean")
    lake.audit(range(10))


def test_a_source_and_its_table_the_wrong_way_round_are_refused_and_nothing_is_written(feed):
    feed.fill([1])
    feed.run()
    before = set(feed.landfall.cwd.rglob("*"))
    assert "source first" in feed.landfall("run", "table", "in", status=USAGE).stderr
    assert set(feed.landfall.cwd.rglob("*")) == before


@pytest.mark.parametrize(
    ("command", "status"), [("run", USAGE), ("head", FAILED), ("status", FAILED)]
)
def test_a_streams_name_in_place_of_its_table_leads_to_the_flag(landfall, command, status):
    config = '[streams.orders]\nsource = "in"\ntable = "bronze"\n'
    (landfall.cwd / "landfall.toml").write_text(config)
    assert "--stream orders" in landfall(command, "orders", status=status).stderr


def test_run_table_takes_the_sign_in_from_the_environment_for_none_is_stored(stack, read_table):
    uploads = Uploads(stack, read_table, useManagedFileEvents="false")
    uploads.add("a.json")
    stack.cli("run")
    uploads.add("b.json")
    stack.cli("run", uploads.table)
    uploads.audit()
    for blob in stack.lake.list_blobs("orders_checkpoint/"):
        assert stack.account.key.encode() not in stack.lake.download_blob(blob.name).readall()


def test_a_dry_run_lists_what_the_run_then_loads_in_each_form(feed):
    options = flags(pathGlobFilter="*.json", minFileAge="10m")
    for name in "a.json", "_hidden.json", "b.csv":
        feed.write(name, records(1), age=HOUR)
    feed.write("young.json", records(2))
    [file] = dry_run(feed.landfall, "run", "in", "table", *options)
    assert (file["path"], file["size"]) == (str(feed.source / "a.json"), len(records(1)))
    feed.landfall("run", "in", "table", *options)
    assert set(by_name(feed.ask("files"))) == {"a.json"}

    feed.write("c.json", records(3), age=HOUR)
    for form in ["in", "table", *options], ["table"], ["table", "--watch"]:
        assert actions(dry_run(feed.landfall, "run", *form)) == {"c.json": "load"}
    text = feed.landfall("run", "table", "--dry-run").stdout
    assert text.endswith("table: would load 1 file of 12 B, and put off 1 file\n")


def test_a_dry_run_names_overwrites_and_removals_and_cleans_nothing(feed):
    feed.fill([1, 2, 3])
    feed.run()
    feed.write("001.json", records(1, 4))
    (feed.source / "002.json").unlink()
    options = flags(allowOverwrites=True, onDelete="remove")
    printed = dry_run(feed.landfall, "run", "table", *options)
    assert actions(printed) == {"001.json": "read_again", "002.json": "remove"}
    assert dry_run(feed.landfall, "run", "table", *flags(**MOVING)) == []


def test_a_dry_run_lists_no_removal_that_waits_for_a_young_empty_file(feed):
    feed.fill([1, 2])
    feed.run()
    (feed.source / "002.json").unlink()
    options = flags(onDelete="remove", minFileAge="1 hour")
    for age, expected in (0, {}), (DAY, {"002.json": "remove"}):
        feed.write("new.json", "", age=age)
        assert actions(dry_run(feed.landfall, "run", "table", *options)) == expected


@pytest.mark.parametrize("options", [{"includeExistingFiles": False}, {"paused": True}], ids=str)
def test_a_dry_run_lists_nothing_where_a_first_run_would_load_nothing(feed, options):
    feed.write("a.json", records(1), age=DAY)
    assert dry_run(feed.landfall, "run", "in", "table", *flags(**options)) == []
    assert feed.run(**options)["files_loaded"] == 0


def test_a_dry_run_keeps_to_an_incremental_listing(feed):
    feed.fill([5])
    feed.run(useIncrementalListing=True)
    feed.fill([4, 6])
    assert actions(dry_run(feed.landfall, "run", "table")) == {"006.json": "load"}
    feed.ask("run")
    assert feed.ids() == [5, 6]


def test_a_dry_run_fails_where_the_run_would_not_start(feed):
    dry_run(feed.landfall, "run", "nowhere", "table", status=USAGE)
    feed.fill([1])
    feed.run()
    rows = feed.arrow()
    shutil.rmtree(feed.checkpoint)
    assert dry_run(feed.landfall, "run", "in", "table", status=FAILED) == []
    write_deltalake(feed.landfall.cwd / "copy", rows)
    assert dry_run(feed.landfall, "run", "in", "copy", status=FAILED) == []


def test_a_dry_run_of_a_configuration_covers_folders_and_flows(landfall):
    lake = Lake(landfall)
    lake.stream()
    lake.stream("db", tablePerFolder=True)
    lake.flow(**CLEANING)
    lake.put_orders(range(5))
    (lake.folder / "in/db/a").mkdir()
    lake.put("a/1.json", records(1), stream="db")

    *files, flow = dry_run(landfall, "run")
    assert sorted(file["stream"] for file in files) == ["db.a", "raw"]
    assert flow["state"] == "waiting"
    lake.load()
    [flow] = dry_run(landfall, "run", "--flow", "clean")
    assert (flow["flow"], flow["versions_behind"]) == ("clean", 1)


def test_a_dry_run_on_azure_only_reads_and_leaves_the_queue_alone(stack, proxy, read_table):
    uploads = Uploads(stack, read_table, useManagedFileEvents="true")
    uploads.add("a.json")
    stack.cli("run")
    uploads.add("b.json")
    before = len(proxy.requests)
    printed = stack.cli("run", "--dry-run", "--json").json()
    assert actions(printed) == {"b.json": "load"}
    requests = proxy.requests[before:]
    assert requests and {request.method for request in requests} <= {"GET", "HEAD"}
    assert not any("messages" in request.path for request in requests)


def test_a_dry_run_of_adopt_counts_as_adopt_does_and_lists_what_would_then_load(feed):
    feed.fill([1, 2])
    feed.run()
    feed.fill([3])
    dry_run(feed.landfall, "adopt", "in", "table", status=USAGE)
    shutil.rmtree(feed.checkpoint)

    *files, counts = dry_run(feed.landfall, "adopt", "in", "table")

    assert actions(files) == {"003.json": "load"}
    assert feed.landfall("adopt", "in", "table", "--json").json() == [counts]
    assert feed.ask("run")[0]["files_loaded"] == 1
