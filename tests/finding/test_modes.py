"""Directory listing, file notification and file events, on one checkpoint."""

import contextlib
import itertools
import threading

import pytest

from localdev.waiting import wait_until
from support.feeds import (
    DAY,
    HOUR,
    Feed,
    events,
    flags,
    ids_of,
    let_time_pass,
    listings,
    records,
    watching,
)


@pytest.fixture
def feed(landfall):
    return Feed(landfall)


@contextlib.contextmanager
def arriving(stack):
    """Uploads files, some notified twice, while the block lasts. Gives their ids so far."""
    ids, done = [], threading.Event()

    def upload():
        for id in itertools.count():
            stack.upload(f"orders/{id}.json", records(id), notify=1 + id % 2)
            ids.append(id)
            if done.wait(0.1):
                return

    thread = threading.Thread(target=upload)
    thread.start()
    try:
        yield ids
    finally:
        done.set()
        thread.join()


def own_queue(stack):
    return {"useNotifications": True, "queueName": stack.queue.queue_name}


def test_a_stream_goes_through_all_three_modes_while_files_arrive(stack, read_table):
    table = stack.add_stream("orders", minCommitInterval="200ms")
    with arriving(stack) as ids:
        wait_until(lambda: ids, "the first upload")
        assert stack.cli("run", "--json").json()[0]["files_loaded"] > 0

        with watching(stack.cli, "--interval", "100ms", *flags(**own_queue(stack))) as watch:
            wait_until(lambda: len(events(watch.logs, "batch")) >= 2, "two batches by queue")

        with stack.start_host(hidden_for=2) as host:
            wait_until(lambda: len(events(host.logs, "batch")) >= 2, "two batches in the app")

        stack.cli("run")
        stack.start_host()
    stack.drain()
    assert ids_of(read_table(table)) == ids
    assert stack.poisoned() == []
    stack.cli("verify")


@pytest.mark.parametrize("by", ["queueName", "queueUrl"])
def test_run_drains_a_queue_and_lists_only_at_its_first_start(stack, proxy, read_table, by):
    name = stack.queue.queue_name
    queue = {"queueName": name, "queueUrl": f"{proxy.account.queue_endpoint}/{name}"}[by]
    del stack.settings["LANDFALL_QUEUE"]
    table = stack.add_stream("orders", useNotifications=True, **{by: queue})
    stack.upload("orders/existing.json", records(0), notify=0)
    stack.cli("run")
    assert len(listings(proxy, stack)) == 1

    for id in range(1, 41):
        stack.upload(f"orders/{id}.json", records(id))
    stack.grid.flush()
    [summary] = stack.cli("run", "--json").json()
    assert (summary["files_loaded"], summary["batches"]) == (40, 1)
    assert (stack.queue_length(), len(listings(proxy, stack))) == (0, 1)
    assert ids_of(read_table(table)) == list(range(41))


def test_a_queue_that_is_given_by_name_and_by_url_feeds_both_streams(stack, read_table):
    name = stack.queue.queue_name
    url = f"{stack.account.queue_endpoint}/{name}"
    del stack.settings["LANDFALL_QUEUE"]
    a = stack.add_stream("a", useNotifications=True, queueName=name)
    b = stack.add_stream("b", useNotifications=True, queueUrl=url)
    stack.cli("run")
    for id in range(10):
        stack.upload(f"a/{id}.json", records(id))
        stack.upload(f"b/{id}.json", records(id))
    stack.grid.flush()
    stack.cli("run")
    assert ids_of(read_table(a)) == ids_of(read_table(b)) == list(range(10))


def test_a_missing_queue_is_created(stack):
    stack.queue.delete_queue()
    stack.add_stream("orders", **own_queue(stack))
    stack.cli("run")
    assert stack.queue_length() == 0


def test_the_timer_drains_the_queue_of_a_stream_that_has_its_own(stack, read_table):
    table = stack.add_stream("orders", **own_queue(stack))
    stack.upload("orders/a.json", records(1))
    stack.grid.flush()
    stack.start_host(poll=False, env={"LANDFALL_QUEUE": ""}).fire_timer()
    assert (ids_of(read_table(table)), stack.queue_length()) == ([1], 0)


def test_running_one_stream_keeps_the_events_of_the_others(stack, proxy, read_table):
    tables = {name: stack.add_stream(name, useManagedFileEvents=True) for name in ("a", "b")}
    stack.cli("run")
    stack.upload("a/1.json", records(1))
    stack.upload("b/2.json", records(2))
    stack.grid.flush()
    proxy.requests.clear()

    stack.cli("run", "--stream", "a")
    assert stack.queue_length() == 0
    stack.cli("run", "--stream", "b")
    assert [ids_of(read_table(table)) for table in tables.values()] == [[1], [2]]
    assert listings(proxy, stack) == []


def start_hourly(stack):
    """An hourly stream that has loaded file 0, and has files 1 and 2 in its event cache."""
    table = stack.add_stream("orders", triggerInterval="1 hour", minCommitInterval="0s")
    stack.upload("orders/0.json", records(0), notify=0)
    host = stack.start_host(env={"LANDFALL_STREAMS__orders__minFileAge": "0s"})
    host.fire_timer()
    for id in (1, 2):
        stack.upload(f"orders/{id}.json", records(id))
        stack.drain()
    return host, table


def test_an_hourly_stream_catches_up_from_the_cache_with_no_listing(stack, proxy, read_table):
    host, table = start_hourly(stack)
    proxy.requests.clear()
    host.fire_timer()
    assert ids_of(read_table(table)) == [0]

    let_time_pass(stack, "orders", HOUR)
    host.kill()
    host.fire_timer()
    assert ids_of(read_table(table)) == [0, 1, 2]
    assert listings(proxy, stack) == []
    assert stack.cli("status", "--json").json()[0]["state"] == "scheduled"


@pytest.mark.parametrize("idle", [HOUR, 8 * DAY], ids=["an entry is gone", "idle for 8 days"])
def test_an_hourly_stream_lists_once_after_its_cache_has_expired(stack, proxy, read_table, idle):
    stack.settings["LANDFALL_STREAMS__orders__backfillInterval"] = "30 days"
    host, table = start_hourly(stack)
    if idle == HOUR:
        stack.lake.delete_blob(
            min(stack.lake.list_blob_names(name_starts_with="orders_checkpoint/events/"))
        )
    proxy.requests.clear()
    for seconds in (idle, HOUR):
        let_time_pass(stack, "orders", seconds)
        host.fire_timer()
    host.wait_for_log(event="cache_expired")
    assert ids_of(read_table(table)) == [0, 1, 2]
    assert len(listings(proxy, stack)) == 1
    assert events(host.logs, "backfill_found") == []


def test_the_timer_deletes_cache_entries_past_their_retention(stack, read_table):
    stack.settings["LANDFALL_STREAMS__orders__eventCacheRetention"] = "1s"
    host, table = start_hourly(stack)

    def only_the_last_is_left():
        host.fire_timer()
        return len(list(stack.lake.list_blobs("orders_checkpoint/events/"))) == 1

    wait_until(only_the_last_is_left, "the cache to expire")
    let_time_pass(stack, "orders", HOUR)
    host.fire_timer()
    assert ids_of(read_table(table)) == [0, 1, 2]


def test_incremental_listing_finds_a_name_out_of_order_at_every_eighth_listing(feed):
    feed.fill([5])
    feed.run(useIncrementalListing=True)
    feed.fill([1, 6])
    loaded = [feed.run(useIncrementalListing=True)["files_loaded"] for _ in range(8)]
    assert (loaded, feed.ids()) == ([1, 0, 0, 0, 0, 0, 0, 1], [1, 5, 6])


def test_incremental_listing_asks_only_for_later_names_until_a_backfill_is_due(
    stack, proxy, read_table
):
    table = stack.add_stream("orders", useIncrementalListing=True, backfillInterval="1 day")
    stack.upload("orders/5.json", records(5), notify=0)
    stack.cli("run")
    for id in (1, 6):
        stack.upload(f"orders/{id}.json", records(id), notify=0)
    stack.cli("run")
    assert listings(proxy, stack)[-1].query["startFrom"] == "orders/5.json"
    assert ids_of(read_table(table)) == [5, 6]

    let_time_pass(stack, "orders", DAY)
    stack.cli("run")
    assert ids_of(read_table(table)) == [1, 5, 6]
