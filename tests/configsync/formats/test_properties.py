import os
from itertools import product
from random import Random

import pytest

from configsync.comparison.drift import compare
from configsync.comparison.plan import plan
from configsync.comparison.rules import Rules
from configsync.comparison.sides import live_side
from configsync.formats import Edit, InvalidConfig, edit, parse, value_of
from tests.configsync.formats.layouts import Layout, Tree, flatten, load

EXTENSIONS = ["yaml", "toml", "json", "ini", "env", "jsonc", "json5", "py", "gin"]
SEEDS = range(int(os.environ.get("PROPERTY_SEEDS", "90")))
RULES = Rules()


def side(data, extension):
    return live_side(parse(data, f"config.{extension}"), RULES)


def is_within(key, outer):
    return not outer or key == outer or key.startswith((f"{outer}.", f"{outer}["))


def reshapes_a_macro(old, new):
    """Gin has no tables: `a = 1` cannot become `a.b = 1` in place, so that push is refused."""
    has_keys = [{k for k, v in each.items() if isinstance(v, dict) and v} for each in (old, new)]
    return bool((has_keys[0] ^ has_keys[1]) & old.keys() & new.keys())


def assert_other_lines_kept(layout, data, changed):
    """A comma may come or go at the end of a line, when its neighbour does."""
    lines = iter(line.replace(",", "") for line in data.decode("utf-8-sig").splitlines())
    for owner, line in layout.lines:
        if owner is None or not any(is_within(k, owner) or is_within(owner, k) for k in changed):
            assert line.replace(",", "") in lines
    assert data.startswith(b"\xef\xbb\xbf") == layout.data.startswith(b"\xef\xbb\xbf")
    if b"\r\n" in layout.data:
        assert data.count(b"\n") == data.count(b"\r\n")


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_any_layout_is_read_as_other_loaders_read_it(extension):
    for seed in SEEDS:
        random = Random(seed)
        table = Tree(random, extension).table()
        data = Layout(random, extension, table).data

        values = parse(data, f"config.{extension}").values

        read = {key: (isinstance(value.data, bool), value.data) for key, value in values.items()}
        assert read == flatten(load(data, extension)) == flatten(table), data


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_an_edit_changes_exactly_the_chosen_keys_and_no_other_line(extension):
    for seed in SEEDS:
        random = Random(seed)
        tree = Tree(random, extension)
        table = tree.table()
        layout = Layout(random, extension, table)
        document = parse(layout.data, f"config.{extension}")
        expected, edits = flatten(table), []
        places = [place for place in document.leaves.values() if place.path[-1] != "name"]
        for number, place in enumerate(random.sample(places, random.randint(1, len(places)))):
            new, action = random.choice([*tree.scalars, [0.5, "a b"], []]), random.choice("sar")
            key, path = place.key, place.path
            if action == "a":
                key, path = key[: -len(path[-1])] + f"new{number}", (*path[:-1], f"new{number}")
            if action == "r" and len(expected) > 1:
                edits.append(Edit(key, path, None))
                del expected[key]
            else:
                edits.append(Edit(key, path, value_of(new)))
                expected[key] = (isinstance(new, bool), new)

        data = edit(document, edits).data

        assert flatten(load(data, extension)) == expected, (layout.data, data)
        lists = [one.key.partition("[")[0] for one in edits if "[" in one.key]
        # Comments inside a list go when the list does.
        layout.lines = [line for line in layout.lines if line[0] or extension in ("ini", "env")]
        assert_other_lines_kept(layout, data, [one.key for one in edits] + lists)


@pytest.mark.parametrize("extension", EXTENSIONS)
def test_setting_plain_values_keeps_every_comment(extension):
    for seed in SEEDS:
        random = Random(seed)
        layout = Layout(random, extension, Tree(random, extension).table())
        document = parse(layout.data, f"config.{extension}")
        scalars = [p for p in document.leaves.values() if p.node.scalar and p.path[-1] != "name"]
        scalars = [p for p in scalars if not document.values[p.key].is_table]
        edits = [Edit(place.key, place.path, value_of(12345)) for place in scalars]

        data = edit(document, edits).data

        assert_other_lines_kept(layout, data, [place.key for place in scalars])
        assert data.count(b" why, though") == layout.data.count(b" why, though")


@pytest.mark.parametrize("extension", ["json", "jsonc", "json5", "py", "gin"])
def test_setting_one_value_changes_only_its_bytes(extension):
    for seed in SEEDS:
        random = Random(seed)
        table = Tree(random, extension).table() | {"zeta": {"eta": 987654}}
        data = Layout(random, extension, dict(random.sample(list(table.items()), len(table)))).data

        change = Edit("zeta.eta", ("zeta", "eta"), value_of(0.25))

        edited = edit(parse(data, f"config.{extension}"), [change])
        assert edited.data == data.replace(b"987654", b"0.25")


@pytest.mark.parametrize(
    ("source", "target"),
    [
        *product(EXTENSIONS[:3], repeat=2),
        *product(["ini", "env"], ["yaml", "json"]),
        *product(["jsonc", "json5", "py", "gin"], ["yaml"]),
    ],
)
def test_a_pruning_push_brings_any_file_into_sync_and_can_be_rolled_back(source, target):
    for seed in SEEDS[: len(SEEDS) // 3]:
        for ours, theirs in {(source, target), (target, source), (source, source)}:
            random = Random(seed)
            tree = Tree(random, "toml" if "toml" in (ours, theirs) else source)
            table = tree.table()
            changed = tree.changed(table)
            if theirs == "gin" and reshapes_a_macro(table, changed):
                continue
            repo = side(Layout(random, ours, changed).data, ours)
            live = side(Layout(random, theirs, table).data, theirs)

            pushed = plan(repo, live, RULES, prune=True)
            keys = [change.key for change in pushed.changes]
            undone = plan(live, pushed.result, RULES, keys=keys, prune=True)

            assert flatten(load(pushed.data, theirs)) == flatten(changed), (seed, pushed.data)
            assert compare(repo, pushed.result, RULES).changes == []
            assert flatten(load(undone.data, theirs)) == flatten(table), (seed, undone.data)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("extension", EXTENSIONS)
def test_a_damaged_file_is_read_or_called_invalid(extension):
    outcomes = set()
    for seed in SEEDS:
        random = Random(seed)
        data = Layout(random, extension, Tree(random, extension).table()).data
        for _ in range(10):
            at = random.randrange(len(data))
            noise = bytes(random.choices(b"\n\r\t\"'[]{}:=#&*!|,.-\\ /@%(;\x01\x81", k=2))
            try:
                side(data[:at] + noise + data[at + random.choice([0, 1, len(data)]) :], extension)
                outcomes.add("read")
            except InvalidConfig:
                outcomes.add("invalid")
    assert outcomes == {"read", "invalid"}
