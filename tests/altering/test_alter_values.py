"""Where `alter` leaves each value."""

import json
import shutil
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pytest

from support.folder_feed import INFER, lines, parquet


def test_a_wider_type_takes_rescued_values_back_with_no_source_and_no_checkpoint(feed):
    feed.run({"a.json": lines({"id": 1, "qty": 2})}, **INFER)
    feed.run({"b.json": lines({"id": "x", "qty": 2.5}, {"id": 3, "qty": "n/a"})}, **INFER)
    shutil.rmtree(feed.source)
    shutil.rmtree(f"{feed.table}_checkpoint")
    versions = len(feed.entries())

    report = feed.alter("--type", "QTY DOUBLE")
    assert feed.rows() == [
        {"id": 1, "qty": 2.0},
        {"qty": 2.5, "rescued": {"id": "x"}},
        {"id": 3, "rescued": {"qty": "n/a"}},
    ]
    assert (len(feed.entries()), report["table_version"]) == (versions + 1, versions)
    assert report["changes"] == [
        {
            "action": "type",
            "field": "qty",
            "column": "qty",
            "old_type": "BIGINT",
            "new_type": "DOUBLE",
            "values_in_column": 2,
            "values_rescued": 1,
            "values_dropped": 0,
        }
    ]
    assert report["examples"] == [
        {"field": "qty", "value": '"n/a"', "reason": "it does not fit DOUBLE"}
    ]
    assert "no checkpoint" in feed.warnings()


CSV = "id,v\n" + "".join(
    f"{id},{text}\n"
    for id, text in enumerate(
        ["7", " 8 ", "2.50", "007", "1e3", "true", "2026-03-01", "2026-03-01T10:00:00Z", "n/a", ""]
    )
)
JSON = lines(
    *(
        {"id": id, "v": value}
        for id, value in enumerate(["7", " 8 ", "", "x", "2026-03-01", {"a": 1, "b": 2}, None])
    )
)


@pytest.mark.parametrize(
    "kind",
    ["TINYINT", "DOUBLE", "DECIMAL(4,1)", "BOOLEAN", "DATE", "TIMESTAMP", "TIMESTAMP_NTZ"],
)
def test_text_ends_as_a_load_with_that_hint_leaves_it(feed, kind):
    files = {"a.csv": CSV, "b.json": JSON.replace('{"a": 1, "b": 2}', "null")}
    hinted = feed.load(files, schemaHints=f"v {kind}", timeZone="Europe/Berlin")
    shutil.rmtree(feed.table)
    shutil.rmtree(f"{feed.table}_checkpoint")
    feed.run(timeZone="Europe/Berlin")
    feed.alter("--type", f"v {kind}")
    assert feed.rows() == hinted


def test_values_that_a_wrong_type_rescued_all_come_back(feed):
    before = feed.load({"a.json": lines(*({"v": v} for v in ["1", "x", "", "2.5", "é\n"]))})
    assert feed.counts("--type", "v INT") == [(1, 4, 0)]
    assert feed.counts("--type", "v STRING") == [(5, 0, 0)]
    assert feed.rows() == before
    feed.verify()


def test_a_number_that_a_double_would_change_is_rescued(feed):
    feed.run({"a.json": lines({"n": 2**53 + 1}, {"n": 5})}, **INFER)
    feed.alter("--type", "n DOUBLE")
    assert feed.rows() == [{"rescued": {"n": 2**53 + 1}}, {"n": 5.0}]


def test_json_text_becomes_a_struct_and_what_it_has_no_field_for_is_rescued(feed):
    feed.run({"a.json": lines({"u": {"a": 1, "b": [2]}}, {"u": "text"})})
    feed.alter("--type", "u STRUCT<a: INT>")
    assert feed.rows() == [
        {"u": {"a": 1}, "rescued": {"u": {"b": [2]}}},
        {"rescued": {"u": "text"}},
    ]
    feed.alter("--type", "u STRING")
    assert feed.rows() == [{"u": '{"a":1,"b":[2]}'}, {"u": "text"}]


def test_json_text_becomes_a_variant(feed):
    feed.run({"a.json": lines({"u": {"a": [1]}})})
    feed.alter("--type", "u VARIANT")
    [row] = feed.landfall("head", feed.table, "--json").json()
    assert row["u"] == {"a": [1]}
    assert "VARIANT" in feed.refused("--promote", "u")


@pytest.mark.parametrize("name", ["items.element.q", "items.q"])
def test_a_field_in_a_list_changes_in_its_place_and_its_neighbours_stay(feed, name):
    feed.run({"a.json": lines({"items": [{"q": 1, "n": 1}], "tags": [1]})}, **INFER)
    late = {"items": [{"q": 2, "n": "x"}, None, {"q": 0.5}, {"q": "?"}], "tags": [1, "b"]}
    feed.run({"b.json": lines(late)}, **INFER)
    counts = feed.counts("--type", f"{name} DOUBLE", "--type", "tags ARRAY<STRING>")
    assert counts == [(3, 1, 0), (2, 0, 0)]
    assert feed.rows()[1] == {
        "items": [{"q": 2.0, "n": None}, None, {"q": 0.5, "n": None}, {"q": None, "n": None}],
        "tags": ["1", "b"],
        "rescued": {"items": [{"n": "x"}, None, None, {"q": "?"}]},
    }


def test_the_other_fields_of_a_struct_keep_their_exact_values(feed):
    others = {
        "double": pa.array([float("inf"), 0.1 + 0.2, 5e-324, -0.0, 1.7976931348623157e308]),
        "float": pa.array([0.1, float("-inf"), 3.4e38, None, 1e-45], pa.float32()),
        "decimal": pa.array([Decimal("-0.010")] * 5, pa.decimal128(38, 3)),
        "bytes": pa.array([b"\xff\x00", b"", None, b"a", b"b"]),
        "text": pa.array(["", " ", "12,5", '{"a": 1}', None]),
        "day": pa.array([date(1, 1, 1), date(9999, 12, 31), None, None, None]),
        "at": pa.array([datetime(1969, 12, 31, 23, 59, 59, 1, UTC)] * 5),
        "local": pa.array([datetime(2026, 3, 29, 2, 30)] * 5),
        "map": pa.array([[(1, "a"), (2, None)], [], None, [], []], pa.map_(pa.int32(), pa.utf8())),
    }
    struct = pa.StructArray.from_arrays([pa.array(range(5)), *others.values()], ["n", *others])
    before = feed.load({"a.parquet": parquet({"s": struct})}, timeZone="Europe/Berlin")
    feed.alter("--type", "s.n STRING")
    assert repr(feed.rows()) == repr([{"s": {**it["s"], "n": str(it["s"]["n"])}} for it in before])


def test_a_promoted_field_gets_the_type_and_the_name_that_a_load_would_give_it(feed):
    options = {"schemaEvolutionMode": "rescue", **INFER}
    feed.run({"a.json": lines({"id": 1, "u": {"a": 1}})}, **options)
    late = {"b.csv": "id,Net Price,other\n2,5,x\n3,2.5,\n", "c.json": lines({"u": {"b": True}})}
    feed.run(late, **options)
    assert feed.counts("--promote", "net price", "--promote", "u.b") == [(2, 0, 0), (1, 0, 0)]
    assert feed.types()["Net_Price"] == "double"
    assert feed.load({"d.json": lines({"Net Price": 1})}, **options)[1:] == [
        {"id": 2, "Net_Price": 5.0, "rescued": {"other": "x"}},
        {"id": 3, "Net_Price": 2.5},
        {"u": {"a": None, "b": True}},
        {"Net_Price": 1.0},
    ]


def test_a_promoted_field_takes_a_stated_type_or_a_column_that_came_later(feed):
    feed.run({"a.json": lines({"id": 1, "on": "2026-03-01", "n": 4})}, schema="id INT")
    feed.run({"b.json": lines({"n": 5})}, schema="id INT, n INT")
    feed.alter("--promote", "on", "--type", "on DATE", "--promote", "n")
    assert feed.rows() == [{"id": 1, "n": 4, "on": date(2026, 3, 1)}, {"n": 5}]
    versions = len(feed.entries())
    assert feed.alter("--promote", "n")["table_version"] is None
    assert len(feed.entries()) == versions


def test_a_key_in_another_letter_case_stays_rescued_if_the_reader_is_case_sensitive(feed):
    options = {"readerCaseSensitive": True, "schema": "n INT"}
    feed.run({"a.json": lines({"n": 0.5}, {"N": 1.5})}, **options)
    feed.alter("--type", "n DOUBLE")
    assert feed.rows() == [{"n": 0.5}, {"rescued": {"N": 1.5}}]


def test_two_values_for_one_column_are_both_kept(feed):
    feed.run({"a.json": '{"n": "a", "n": "b"}\n'})
    feed.alter("--type", "n INT")
    assert sorted(feed.rows()[0]["rescued"].values()) == ["a", "b"]


def test_a_merge_keeps_a_value_that_differs_or_does_not_fit(feed):
    feed.run({"a.json": lines({"cust": 1})}, **INFER)
    records = [{"customer": "2"}, {"cust": 3, "customer": "3"}, {"cust": 4, "customer": "5"}]
    feed.run({"b.json": lines(*records, {"customer": "x"})}, **INFER)
    assert feed.counts("--merge", "Customer into cust") == [(4, 2, 0)]
    assert list(feed.types()) == ["cust"]
    assert feed.rows() == [
        {"cust": 1},
        {"cust": 2},
        {"cust": 3},
        {"cust": 4, "rescued": {"customer": "5"}},
        {"rescued": {"cust": "x"}},
    ]


def test_a_drop_takes_the_field_out_of_the_rescued_values_too(feed):
    feed.run({"a.json": lines({"id": 1, "pin": 1, "u": {"a": 1, "pin": 2}})}, **INFER)
    late = [{"id": "x", "PIN": "s3cret"}, {"u": {"pin": "s3cret"}}]
    feed.run({"b.json": lines(*late) + "broken\n"}, **INFER)
    assert feed.counts("--drop", "pin", "--drop", "u.pin") == [(0, 0, 2), (0, 0, 2)]
    assert feed.rows() == [
        {"id": 1, "u": {"a": 1}},
        {"rescued": {"id": "x"}},
        {"u": {"a": None}},
        {"rescued": {"_corrupt_record": "broken"}},
    ]


def test_numbers_with_a_decimal_comma_are_not_guessed_at(feed):
    feed.run({"a.csv": "id;n\n1;1.234\n2;12,50\n"})
    assert "decimalSeparator" in feed.refused("--type", "n DOUBLE")
    feed.alter("--type", "n DOUBLE", "-o", "decimalSeparator=,")
    assert feed.column("n") == [1234.0, 12.5]


def test_an_ambiguous_date_stays_rescued_until_its_format_is_given(feed):
    feed.run({"a.csv": "id,on\n1,03/04/2026\n"})
    assert "dateFormat" in json.dumps(feed.alter("--type", "on DATE")["notes"])
    assert feed.column("on") == [None]
    feed.alter("--type", "on DATE", "-o", "dateFormat=dd/MM/yyyy")
    assert feed.rows() == [{"id": "1", "on": date(2026, 4, 3)}]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "required"),
        (["--type", ""], "needs a column"),
        (["--type", "a DUBBLE"], "DUBBLE"),
        (["--type", "a=double"], "such as --type 'qty DOUBLE'"),
        (["--type", "z INT"], "no column `z`"),
        (["--type", "a INT NOT NULL"], "cannot become NOT NULL"),
        (["--type", "_source_file INT"], "fills `_source_file` itself"),
        (["--drop", "_rescued_data"], "fills `_rescued_data` itself"),
        (["--promote", "_file_path"], "fills `_file_path` itself"),
        (["--type", "day DATE"], "partitions the table"),
        (["--merge", "a INTO day"], "partitions the table"),
        (["--drop", "z"], "no column `z`"),
        (["--drop", "u.x"], "no field would be left"),
        (["--drop", "c_d"], "cannot tell"),
        (["--promote", "z"], "no row has a rescued value"),
        (["--merge", "a"], "FIELD INTO COLUMN"),
        (["--merge", "a INTO z"], "no column `z`"),
        (["--merge", "a INTO A"], "into itself"),
        (["--merge", "a INTO u.x"], "no column beside"),
        (["--merge", "a INTO b", "--drop", "b"], "two changes"),
        (["--type", "a INT", "--drop", "a"], "two changes"),
    ],
)
def test_a_mistake_is_named_and_changes_nothing(feed, arguments, message):
    record = {"a": 1, "b": 2, "day": "x", "u": {"x": 1}, "c_d": 1, "c d": 2}
    feed.run({"a.json": lines(record)}, partitionBy="day", **INFER)
    assert message in feed.refused(*arguments)


@pytest.mark.parametrize(
    ("column", "wrong", "right"),
    [
        ([b"abc"], "c INT", "c BINARY"),
        ([{"b": b"abc"}], "c.b INT", "c.b BINARY"),
        ([{"b": b"abc"}], "c STRING", "c STRUCT<b: BINARY>"),
    ],
)
def test_base64_does_not_come_back_as_other_bytes(feed, column, wrong, right):
    feed.run({"a.parquet": parquet({"c": column})})
    feed.alter("--type", wrong)
    assert "base64" in feed.refused("--type", right)
    assert "YWJj" in str(feed.rows())


def test_the_text_of_a_column_becomes_its_own_bytes(feed):
    feed.run({"a.parquet": parquet({"c": ["YWJj"]})})
    feed.alter("--type", "c BINARY")
    assert feed.column("c") == [b"YWJj"]


def test_a_point_that_may_group_thousands_is_not_guessed_at(feed):
    feed.run({"a.csv": "p;q\n1.234;1.234\n2.500;2.5\n", "b.csv": "p,q\n1.5,1\n"})
    assert "decimalSeparator" in feed.refused("--type", "p DOUBLE")
    feed.alter("--type", "q DOUBLE")
    feed.alter("--type", "p DOUBLE", "-o", "decimalSeparator=.")
    assert feed.column("p") == [1.234, 2.5, 1.5]
    assert feed.column("q") == [1.234, 2.5, 1]


def test_a_merge_rescues_no_number_that_equals_the_other(feed):
    records = lines({"a": 1, "b": 1.5}, {"a": 2, "b": 2}, {"a": 3, "b": 3.0})
    feed.run({"a.json": records}, **INFER)
    feed.alter("--merge", "a INTO b")
    rows = feed.load({"b.json": records}, **INFER)
    assert rows == [{"b": 1.5, "rescued": {"a": 1}}, {"b": 2}, {"b": 3}] * 2


def test_a_field_that_the_new_struct_lacks_is_not_blamed_on_an_option(feed):
    feed.run({"a.json": lines({"u": {"a": 1, "b": 2}})})
    [example] = feed.alter("--type", "u STRUCT<a: INT>")["examples"]
    assert example["reason"] == "the new type has no field for it"
