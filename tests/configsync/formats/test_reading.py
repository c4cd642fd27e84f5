import json
import math

import pytest

from configsync.formats import MAX_BYTES, InvalidConfig, parse, parse_value
from runs.errors import TailboardError


def read(text, extension="yaml"):
    values = parse(text.encode(), f"config.{extension}").values
    return {key: value.data for key, value in values.items()}


def test_a_table_in_a_list_goes_by_unique_name_then_id_then_position():
    text = "env: [{name: a, id: x}, {id: y}, {id: x, n: 1}, {n: 2}]\nmixed: [1, {a: 2}]"

    assert list(read(text)) == [
        *("env[a].name", "env[a].id", "env[y].id", "env[2].id", "env[2].n", "env[3].n"),
        "mixed",
    ]


def test_a_name_that_is_another_tables_position_merges_nothing():
    assert read("env: [{name: 1}, {n: 2}]") == {"env[0].name": 1, "env[1].n": 2}


def test_a_dotted_name_and_a_nested_key_in_one_file_stay_apart():
    assert read("a.b: 1\na: {b: 2}") == {'"a.b"': 1, "a.b": 2}


def test_merges_give_way_to_own_keys_and_to_earlier_merges():
    text = "a: &a {x: 1, y: 1}\nb: &b {y: 2, z: 2}\nc:\n  x: 3\n  <<: [*a, *b]\n"

    assert {k: v for k, v in read(text).items() if k[0] == "c"} == {"c.x": 3, "c.y": 1, "c.z": 2}


def test_tags_construct_nothing(tmp_path):
    text = f"run: !!python/object/apply:os.mkdir ['{tmp_path}/made']\nlr: 0.01\nn: !!float 1e3\n"

    assert read(text) == {"run": [f"{tmp_path}/made"], "lr": 0.01, "n": 1000.0}
    assert not (tmp_path / "made").exists()


def test_a_dumped_ordered_dict_or_namespace_is_a_table():
    ordered = "!!python/object/apply:collections.OrderedDict\n- - - lr\n    - 0.1\n"

    assert read(ordered) == read("!!python/object:argparse.Namespace\nlr: 0.1") == {"lr": 0.1}


def test_ini_keeps_case_and_percent_signs_and_reads_python_literals():
    text = (
        "[Data.train]\nSplit = 15%\nurl = http://h/#top ; x # comment\nq = 'a # b'\n"
        "n: 10_000\nnone = None\nbetas = (0.9, 0.99)\nlong = one\n  two\n[empty]\n"
    )

    assert read(text, "ini") == {
        "Data.train.Split": "15%",
        "Data.train.url": "http://h/#top ; x",
        "Data.train.q": "a # b",
        "Data.train.n": 10000,
        "Data.train.none": None,
        "Data.train.betas": [0.9, 0.99],
        "Data.train.long": "one\ntwo",
    }


def test_env_quotes_only_enclose():
    text = "export A=1 # c\nB='4'\nC=\"x\\ny # z\"\nD=a#b\nE=\nF=${HOME}/x y\nG='1\n2'\nH= # c"

    assert read(text, "env") == {
        **{"A": 1, "B": 4, "C": "x\ny # z", "D": "a#b", "E": ""},
        **{"F": "${HOME}/x y", "G": "1\n2", "H": ""},
    }


def test_toml_strings_and_dates_do_not_confuse_the_scanner():
    text = 'a = """x\n[b]\nc = ""1"""""\n"d.e" = \'#\'\nt = 2024-01-02 03:04:05 # c\nz = inf\n[f]\n'

    assert read(text, "toml") == {
        **{"a": 'x\n[b]\nc = ""1""', "d.e": "#", "t": "2024-01-02 03:04:05"},
        **{"z": math.inf, "f": {}},
    }


@pytest.mark.parametrize("name", [".env", "prod.env", ".env.local", "A.ENV"])
def test_env_files_are_known_by_their_usual_names(name):
    assert parse(b"A=1", name).values["A"].data == 1


def test_an_unknown_extension_is_refused_by_name():
    with pytest.raises(TailboardError, match=r"format of train\.lua is unknown"):
        parse(b"a = 1", "train.lua")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_other_encodings_are_read(encoding):
    assert parse("é: à".encode(encoding), "a.yaml").values["é"].data == "à"


def test_a_key_holds_nothing_that_a_database_refuses():
    assert list(read(r'{"a\u0000\ud800\n": 1}', "json")) == [r"a\x00\ud800\n"]


@pytest.mark.parametrize("extension", ["yaml", "toml", "json", "ini", "env"])
@pytest.mark.parametrize("text", ["", " \n", "\ufeff", "# only this\n", "\0" * 20])
def test_a_file_with_nothing_in_it_is_invalid(text, extension):
    with pytest.raises(InvalidConfig):
        read(text, extension)


@pytest.mark.parametrize(
    ("extension", "text"),
    [
        ("yaml", "a: 1\ntoken: hunter2: x"),
        ("yaml", "a: 1\ntoken: *hunter2"),
        ("yaml", "a: 1\ntoken: hunter2\x01"),
        ("yaml", "a: hunter2\n---\nb: 1"),
        ("yaml", "a: hunter2\nb: {<<: 1}"),
        ("toml", "a = 1\ntoken = hunter2"),
        ("toml", "[hunter2]\n[hunter2]"),
        ("toml", "a = 1\nb = {hunter2 = 1, hunter2 = 2}"),
        ("json", '{"a": 1,\n"token": hunter2}'),
        ("ini", "[a]\nhunter2"),
        ("env", 'A=1\nTOKEN="hunter2'),
    ],
)
def test_a_parse_error_gives_the_place_and_never_the_text(extension, text):
    with pytest.raises(InvalidConfig) as caught:
        read(text, extension)

    assert f"config.{extension} is invalid at line 2, column" in str(caught.value)
    assert "hunter2" not in str(caught.value)


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 99))
LIMITS = {
    "size": ("yaml", "a: " + "x" * MAX_BYTES, "4 MiB"),
    "flow": ("yaml", "a: " + "[" * 100_000, "nested more than 64"),
    "block": ("yaml", "a:\n" + "- " * 100_000, "nested more than 64"),
    "bomb": ("yaml", BOMB, "aliases expand"),
    "wide": ("yaml", f"a: &a {'x' * 100_000}\nb: [{'*a,' * 100}]", "aliases expand"),
    "tower": ("yaml", TOWER, "nested more than 64"),
    "circle": ("yaml", "a: &a [*a]", "refers to itself"),
    "json": ("json", '{"a":' * 100_000, "nested more than 64"),
    "json 100": ("json", '{"a":' * 100 + "1" + "}" * 100, "nested more than 64"),
    "long key": ("json", json.dumps({"k" * 2000: 1}), "longer than 1000"),
    "toml": ("toml", "a = " + "[" * 100_000, "nested more than 64"),
    "dots": ("toml", "a." * 100_000 + "b = 1", "nested more than 64"),
    "header": ("toml", f"[{'a.' * 100_000}b]", "nested more than 64"),
    "section": ("ini", f"[{'a.' * 400}b]\nc = 1", "nested more than 64"),
    "digits": ("toml", "a = " + "9" * 5000, "too many digits"),
    "list": ("yaml", "- 1\n- 2", "not keys with values"),
}


@pytest.mark.parametrize(("extension", "text", "cause"), LIMITS.values(), ids=LIMITS)
def test_a_file_past_a_limit_is_refused_with_the_limit(extension, text, cause):
    with pytest.raises(InvalidConfig, match=cause):
        read(text, extension)


@pytest.mark.parametrize(
    ("text", "data"),
    [("1e-4", 0.0001), ("None", None), ('"4"', "4"), ("[1, a]", [1, "a"]), ("a: b", "a: b")],
)
def test_a_typed_value_means_what_a_person_expects(text, data):
    assert parse_value(text).data == data
