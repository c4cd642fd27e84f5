import subprocess
from random import Random

import pytest

from configsync.comparison.patch import repo_patch
from tests.configsync.formats.layouts import Layout, Tree
from tests.support.configs import drift, sides


def apply(folder, repo, live, rules="", kind="yaml", **options):
    """The patch, and the repo's layers once git has applied it."""
    ours, theirs, parsed = sides(repo, live, rules, kind)
    patch = repo_patch(ours, theirs, parsed, **options)
    for layer in ours.layers:
        (folder / layer.filename).write_bytes(layer.data)
    if patch.text:
        subprocess.run(patch.command.split(), input=patch.text.encode(), cwd=folder, check=True)
    return patch, [(folder / layer.filename).read_bytes().decode() for layer in ours.layers]


@pytest.mark.parametrize("kind", ["yaml", "toml", "json", "ini", "env"])
def test_git_applies_the_patch_and_the_repo_is_then_in_sync(tmp_path, kind):
    for seed in range(25):
        random = Random(seed)
        tree = Tree(random, kind)
        table = tree.table()
        repo, live = (Layout(random, kind, t).data.decode() for t in (table, tree.changed(table)))

        patch, layers = apply(tmp_path, repo, live, kind=kind)

        assert (patch.left_out, patch.command) == ({}, "git apply"), seed
        assert drift(layers, live, kind=kind) == [], seed


def test_values_go_in_the_top_layer_and_lists_are_edited_where_they_are(tmp_path):
    layers = ["a: 1\nb: 1\ngone: 7\nenv:\n- id: x\n  n: 1\n", "b: 2 # mine\n"]

    _, patched = apply(tmp_path, layers, "a: 5\nb: 6\nenv: [{id: x, n: 2}]")

    assert patched == ["a: 1\nb: 1\nenv:\n- id: x\n  n: 2\n", "b: 6 # mine\na: 5\n"]


def test_the_patch_keeps_the_repos_subtree_and_names(tmp_path):
    rules = 'repo_subtree = "exp"\n[aliases]\nold = "new"'

    _, [patched] = apply(tmp_path, "exp:\n  new: 1\n  b: 1\n", "old: 2\nb: 2", rules, keys=["old"])

    assert patched == "exp:\n  new: 2\n  b: 1\n"


def test_no_secret_is_in_a_patch_even_as_context(tmp_path):
    repo = "token: hunter1\na: 1\npassword: hunter2\nt: {b: 1, api_key: hunter3}\nseed: 1\n"
    live = "token: hunter9\na: 2\npassword: hunter2\nt: {b: 2, api_key: hunter3}\nseed: 3\n"

    patch, [patched] = apply(tmp_path, repo, live, 'overrides = ["seed=2"]')

    assert "hunter" not in patch.text
    assert patched == repo.replace("a: 1", "a: 2")
    assert patch.left_out == {
        "token": "It is secret.",
        "t.b": "It shares a line with a secret.",
        "seed": "It is set by `overrides` in the rules.",
    }
