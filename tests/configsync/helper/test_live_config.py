import ast
import json
import runpy
import sys

import pytest
from click.testing import CliRunner

from configsync.comparison import acknowledgements
from dashboard.cli.offline.configs import helper


@pytest.fixture
def source():
    return CliRunner().invoke(helper).stdout


@pytest.fixture
def start(tmp_path, source):
    """Starts the printed helper on a config, and gives it with the config's path."""
    (tmp_path / "live_config.py").write_text(source)
    live_config = runpy.run_path(str(tmp_path / "live_config.py"))["LiveConfig"]

    def start(name, text, **options):
        (tmp_path / name).write_text(text)
        config = live_config(tmp_path / name, **options)
        config.poll(0)
        return config, tmp_path / name

    return start


@pytest.fixture
def said(capsys):
    return lambda: [acknowledgements.read(line) for line in capsys.readouterr().out.splitlines()]


def applied(acknowledgement):
    return {key: value.data for key, value in acknowledgement.applied.items()}


def test_it_imports_only_the_standard_library(source):
    nodes = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)]
    modules = {getattr(node, "module", node.names[0].name).partition(".")[0] for node in nodes}

    assert modules and modules <= sys.stdlib_module_names


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("c.yaml", "optim:\n  lr: {}\n  width: {}\n"),
        ("c.toml", "[optim]\nlr = {}\nwidth = {}\n"),
        ("c.ini", "[optim]\nlr = {} # c\nwidth = {}\n"),
        ("c.json", '{{"optim": {{"lr": {}, "width": {}}}}}'),
    ],
)
def test_hot_keys_are_applied_and_the_others_stay_pending(start, said, name, template):
    rates = []
    config, path = start(name, template.format("1e-4", 8), hot={"*.lr": rates.append})
    [one] = said()
    assert (applied(one), one.reloaded) == ({"optim.lr": 0.0001, "optim.width": 8}, ())
    assert (config.poll(1), said()) == ({}, [])

    path.write_text(template.format("3e-4", 9))

    assert config.poll(2) == {"optim.lr": 0.0003}
    assert (rates, config["optim.width"]) == ([0.0003], 8)
    [one] = said()
    assert (one.step, applied(one), one.pending) == (2, {"optim.lr": 0.0003}, ("optim.width",))
    assert one.reloaded == ("optim.lr",)

    path.write_text(template.format("3e-4", 8))
    config.poll(3)

    assert [(applied(one), one.pending) for one in said()] == [({"optim.width": 8}, ())]


@pytest.mark.parametrize("bad", ["", "lr: [hunter2", "- 1", "lr: hunter2", "lr: -1", None])
def test_a_bad_file_changes_nothing_and_is_reported_once(start, capsys, bad):
    def check(rate):
        assert rate > 0

    config, path = start("c.yaml", "lr: 0.1", hot={"lr": check})
    path.unlink() if bad is None else path.write_text(bad)

    assert (config.poll(1), config.poll(2), config["lr"]) == ({}, {}, 0.1)
    output = capsys.readouterr().out
    assert output.count('"error"') == 1 and "hunter2" not in output

    path.write_text("lr: 0.2")
    assert config.poll(3) == {"lr": 0.2}


def test_secrets_are_applied_but_never_written_to_the_log(start, tmp_path):
    def text(secret):
        names = ("hf_token", "WANDB_API_KEY", "password", "login")
        hidden = {"db": f"pg://me:{secret}@host", "args": ["--token", secret]}
        return json.dumps(dict.fromkeys(names, secret) | hidden | {"max_tokens": 5})

    log = tmp_path / "train.log"
    config, path = start("c.json", text("hunter1"), hot={"*": None}, log=log, secret=["login"])
    path.write_text(text("hunter2"))
    config.poll(1)

    assert config["hf_token"] == "hunter2"
    assert "hunter" not in log.read_text() and '"max_tokens": 5' in log.read_text()


@pytest.mark.parametrize(
    "rest",
    ["", "{", "[1]", '{"applied": 3}', '{"pending": [1]}', '{"applied":' + "[" * 9999],
    ids=lambda text: text[:20],
)
def test_a_damaged_acknowledgement_is_no_acknowledgement(rest):
    assert acknowledgements.read(f"tailboard-ack {rest}") is None


def test_an_acknowledgement_is_found_inside_a_loggers_line():
    found = acknowledgements.read('[rank0] tailboard-ack {"applied": {"a": 1}} 50%|##')

    assert applied(found) == {"a": 1}
