import json
import math

import pytest

from runs.logs import limits
from runs.logs.limits import Unreadable


def test_a_nan_costs_its_row_nothing(read):
    log = read(b'{"step":1,"loss":0.8}\n{"step":2,"loss":NaN,"acc":0.4}\n{"step":3,"loss":0.6}\n')

    assert math.isnan(log.rows[1].pop("loss"))
    assert log.rows == [{"step": 1, "loss": 0.8}, {"step": 2, "acc": 0.4}, {"step": 3, "loss": 0.6}]
    assert log.problems == []


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("Infinity", math.inf),
        ("-Infinity", -math.inf),
        ("1e999", math.inf),
        ("-1e999", -math.inf),
        ('"-inf"', -math.inf),
        ('" 0.50 "', 0.5),
        ('"1e-4"', 0.0001),
        ("622249663765820700000", 6.222496637658207e20),
        ("5e-324", 5e-324),
    ],
)
def test_numbers_count_in_every_spelling(read, written, value):
    assert read(f'{{"ppl":{written}}}\n'.encode()).rows == [{"ppl": value}]


@pytest.mark.parametrize(
    "written", ["true", "null", "[1]", '""', '"0:32:48"', '"1_000"', '"0x10"', '"3 days"', "{}"]
)
def test_what_is_no_number_is_not_kept_and_not_bad(read, written):
    log = read(f'{{"step":1,"x":{written}}}\n{{"step":2,"x":5}}\n'.encode())

    assert (log.rows, log.problems) == ([{"step": 1}, {"step": 2, "x": 5}], [])


def test_large_steps_are_exact_and_impossible_numbers_are_bad_values(read):
    steps = [2147483600, 5000000000, 10**30, 2**53 + 1, "NaN"]
    lines = [f'{{"step":{step},"r":1}}' for step in steps]
    lines += [f'{{"step":6,"r":{r}}}' for r in ("1" + "0" * 400, "9" * 5000, f'"{"9" * 400}"', 2)]

    log = read("\n".join(lines).encode())

    assert log.rows[:2] == [{"step": 2147483600, "r": 1}, {"step": 5000000000, "r": 1}]
    assert log.rows[2:] == [{"r": 1}] * 3 + [{"step": 6}] * 3 + [{"step": 6, "r": 2}]
    assert log.skipped == [(3, 3), (6, 3)]


def test_names_are_kept_as_written(read):
    row = {"policy/head/kl": 1, "pass@8": 2, "err[q=0.9]": 3, "win %": 4, "損失": 5, "<b>&": 6}

    assert read(json.dumps(row, ensure_ascii=False).encode()).rows == [row]


@pytest.mark.parametrize(
    "line", [b'{"a.b":1,"a/b":2,"a":{"b":3}}', b'{"a":{"b":3},"a/b":2,"a.b":1}']
)
def test_no_two_series_merge(read, line):
    assert read(line).rows == [{"a.b": 1, "a/b": 2, "a/b (2)": 3}]


def test_rows_of_different_shapes_keep_their_order(read):
    rows = [{"a": 1, "b": 2}, {"b": 3, "a": 4}, {"a": {"b": 5}}, {"a": 6, "b": 7}, {"a": "8"}]

    log = read("\n".join(map(json.dumps, rows)).encode())

    assert log.rows == [*rows[:2], {"a/b": 5}, rows[3], {"a": 8}]


def test_names_that_postgres_cannot_hold_are_escaped(read):
    log = read(b'{"a\\u0000b":1,"c\\ud800":2,"d\xff":3}')

    assert log.rows == [{"a\\u0000b": 1, "c\\ud800": 2, "d\ufffd": 3}]


def test_a_number_under_a_secrets_name_is_not_kept(read):
    secrets = {"hf_token": "12345", "db": {"password": 1234}, "WANDB_API_KEY": 1}
    metrics = {"max_tokens": 512, "loss_per_token": 2, "time/token": 3}

    assert read(json.dumps({"config": secrets, **metrics}).encode()).rows == [metrics]


@pytest.mark.parametrize(
    "line", [b"oops", b"[1,2]", b"3", b'{"a":1,}', b'{"step":7,"lo{"step":8}', b"[" * 100_000]
)
def test_a_bad_line_is_counted_with_its_number_and_never_blocks_the_next(read, line):
    log = read(b'{"step":1}\n\n' + line + b'\n{"step":2}\n')

    assert (log.rows, log.skipped) == ([{"step": 1}, {"step": 2}], [(3, 0)])


def test_objects_with_no_line_end_between_them_are_each_a_row(read):
    assert read(b'{"step":1}{"step":2}\n').rows == [{"step": 1}, {"step": 2}]


def test_acknowledgements_of_a_reload_are_no_rows(read):
    log = read(b'{"tailboard_ack": "{}"}\n{"step":1}\ntailboard-ack {"step": 1, "applied": {}}\n')

    assert (log.rows, log.problems) == ([{"step": 1}], [])


@pytest.mark.parametrize(("depth", "names", "skipped"), [(32, 2, []), (33, 1, [(1, 1)])])
def test_nesting_beyond_the_limit_costs_that_name_alone(read, depth, names, skipped):
    log = read(b'{"loss":1,"a":' + b'{"a":' * (depth - 1) + b"2" + b"}" * depth)

    assert (len(log.rows[0]), log.skipped) == (names, skipped)


def test_nesting_too_deep_to_parse_costs_that_line_alone(read):
    log = read(b'{"a":' * 500_000 + b"1" + b"}" * 500_000 + b'\n{"loss":1}\n')

    assert (log.rows, log.skipped) == ([{"loss": 1}], [(1, 0)])


def test_names_beyond_the_limits_are_refused_alone(read):
    wide = {f"task_{n}": n for n in range(limits.METRICS + 5)}
    lines = [{"x" * 513: 1, "": 1, **wide, "step": 1}, {"step": 2, "task_0": 1}]

    log = read("\n".join(map(json.dumps, lines)).encode())

    assert (len(log.rows[0]), log.rows[1]) == (limits.METRICS + 1, lines[1])
    assert log.skipped == [(1, 2), (1, 5)]


def test_a_vast_object_or_line_of_objects_is_refused_alone(read, monkeypatch):
    monkeypatch.setattr(limits, "COLUMNS", 3)

    log = read(b'{"loss":1,"x":{"a":1,"b":1,"c":1,"d":1}}\n{}{}{}{}\n{"loss":2}\n')

    assert (log.rows, log.skipped) == ([{"loss": 1}, {"loss": 2}], [(1, 4), (2, 0)])


ROWS = [{"loss": 0.5, "step": 1}, {"loss": 0.25, "step": 2}]


@pytest.mark.parametrize(
    "text",
    [
        json.dumps({"epoch": 1, "log_history": ROWS, "max_steps": 9}, indent=2),
        json.dumps({"epoch": 1, "log_history": ROWS}),
        "// exported\n" + json.dumps({"log_history": ROWS}, indent=2),
        json.dumps(ROWS),
        "\n".join(json.dumps(row, indent=2) for row in ROWS),
    ],
)
def test_json_across_lines_gives_the_same_rows(read, text):
    log = read(text.encode())

    assert (log.rows, log.cursor.layout.format) == (ROWS, "json")


def test_a_document_over_the_limit_is_refused_by_name(read, monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 20)

    with pytest.raises(Unreadable, match=r"train\.log is one JSON document of more than"):
        read(json.dumps(ROWS).encode())


@pytest.mark.parametrize("item", ["0.5", "[1, [NaN]]", '{"a": ["]"]}', r'"\\"', r'"\"[é"'])
def test_the_values_around_a_long_lines_lists_are_read(read, item):
    items = ", ".join([item] * (2**21 // len(item)))
    line = f'{{"step": 1, "a[": "[", "list": [{items}], "b": {{"c]": 2, "d": []}}, "loss": 3}}\n'

    log = read((line + line.replace("],", ",", 1).replace('"d": []', '"d": [')).encode())

    assert log.rows == [{"step": 1, "b/c]": 2, "loss": 3}]
    assert log.skipped == [(2, 0)]
