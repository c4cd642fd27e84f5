"""Configs in Python, gin and JSON with comments: compared and pushed, and never run."""

import pytest

from configsync.formats import InvalidConfig, Refused, parse
from tests.support.configs import compared, drift, pushed

ASSIGNMENTS = """\
# A small model.
import time

run_name = 'ft-' + str(time.time())
learning_rate = 1e-3 # with small networks this can be higher
max_iters = 5_000
decay_iters = max_iters
betas = (0.9, 0.99)
"""
NESTED = """\
_base_ = ['../_base_/schedule.py']
model = dict(
    type='Detector',
    backbone=dict(depth=50, out_indices=(0, 1)),  # pretrained
    heads=[dict(name='box', weight=1.0), dict(name='mask', weight=2.0)])
"""
COLLECTION = """\
import ml_collections

def get_config():
  config = ml_collections.ConfigDict()
  config.seed = 0
  config.optim = optim = ml_collections.ConfigDict()
  optim.lr = 2e-4
  return config
"""
GIN = """\
import agents.dqn

STEPS = 250000
Agent.gamma = 0.99  # discount
Agent.optimizer = @RMSProp()
eval/Runner.steps = %STEPS
"""
COMMENTED = """\
{
    // Audio
    "audio": {"sample_rate": 22050, /* Hz */ "url": "http://a/b"},
    "epochs": 1000,
}
"""
ARGUMENTS = "epochs = 3\ndef add_to(parser):\n    parser.add_argument('--lr', default=0.1)\n"
EDITS = [
    ("py", ASSIGNMENTS, "learning_rate", "1e-3", "0.002"),
    ("py", ASSIGNMENTS, "betas", "(0.9, 0.99)", "(0.9, 0.95)"),
    ("py", NESTED, "model.backbone.depth", "50", "101"),
    ("py", NESTED, "model.heads[mask].weight", "2.0", "3.0"),
    ("py", COLLECTION, "optim.lr", "2e-4", "0.5"),
    ("gin", GIN, "Agent.gamma", "0.99", "0.9"),
    ("gin", GIN, "Agent.optimizer", "@RMSProp()", "@Adam()"),
    ("gin", GIN, "STEPS", "250000", "7"),
    ("jsonc", COMMENTED, "audio.sample_rate", "22050", "16000"),
    ("json5", COMMENTED.replace('"epochs"', "epochs"), "epochs", "1000", "5"),
]


@pytest.mark.parametrize(("kind", "live", "key", "old", "new"), EDITS, ids=[e[2] for e in EDITS])
def test_one_changed_value_is_one_key_and_a_push_changes_only_it(kind, live, key, old, new):
    mark = "//" if kind.startswith("json") else "#"
    repo = f"{mark} Only the repo has this line.\n{live.replace(old, new)}"

    assert drift(repo, live, kind=kind) == [(key, "changed", new, old)]
    assert pushed(repo, live, kind=kind) == live.replace(old, new)


def test_a_python_config_is_never_run(tmp_path):
    text = f"lr = open({str(tmp_path / 'ran')!r}, 'w').close()\n"

    assert drift(text, text, kind="py") == []
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("repo", "live", "differs"),
    [
        ("x = 5 * 8", "x = 5*8  # per node", False),
        ("x = 'a'", 'x = "a"', False),
        ("x = 1e-4", "x = 0.0001", False),
        ("x = dict(a=1)", "x = {'a': 1}", False),
        ("x = 5 * 8", "x = 40", True),
        ("x = 5 * 8", "x = 5 * 4", True),
        ("x = y", "x = 'y'", True),
        ("x = True", "x = 1", True),
        ("x = 1\nx *= 2", "x = 1\nx *= 3", True),
        ("x = 1\nx = x * 2", "x = 3\nx = x * 2", True),
        ("x = 1\nif debug:\n    x = 2", "x = 1\nif debug:\n    x = 3", True),
        (ARGUMENTS, ARGUMENTS.replace("0.1", "0.5"), True),
        ("x = dict(a=1)\nx.update(a=2)", "x = dict(a=1)", True),
        ("x = dict(a=1)\nx['a'] = 2", "x = dict(a=2)", False),
    ],
)
def test_what_is_not_a_literal_compares_as_written(repo, live, differs):
    assert bool(drift(repo, live, kind="py")) == differs


def test_code_is_not_pushed_into_a_format_that_would_read_it_as_text():
    found = compared("a = 1\nb = a * 2\n", "a: 1\nb: 2\n", kind="py yaml")

    assert (found.state, found.compared, found.skipped) == ("in_sync", 1, 1)
    with pytest.raises(Refused):
        pushed("a = 1\nb = a * 2\n", "a: 1\n", kind="py yaml", keys=["b"])


@pytest.mark.parametrize(
    ("name", "text", "line"),
    [("a.py", "lr = 1\nx = (1,\n", 2), ("a.gin", "A.b = 1\nA.c 2\n", 2), ("a.json5", "{\na: }", 2)],
)
def test_a_file_that_does_not_parse_is_invalid_at_its_line(name, text, line):
    with pytest.raises(InvalidConfig, match=f"line {line}"):
        parse(text.encode(), name)


def test_a_secret_in_a_python_config_is_masked():
    ((key, _, repo, live),) = drift("hf_token = 'dummy-one'", "hf_token = 'dummy-two'", kind="py")

    assert key == "hf_token" and "dummy" not in repo + live
