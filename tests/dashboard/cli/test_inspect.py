import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from dashboard.cli.offline.inspect import inspect
from tests.stack.instance import TAILBOARD


def run(path, *options):
    return CliRunner().invoke(inspect, [str(path), *options], catch_exceptions=False)


@pytest.fixture
def log(tmp_path):
    return tmp_path / "train.log"


def test_json_has_the_documented_shape(log):
    log.write_text(
        '{"iteration":1,"total":0.8}\n{"iteration":2,"total":NaN}\n{"iteration":3,"total":0.6}\n'
    )

    assert json.loads(run(log, "--json").stdout) == {
        "format": "jsonl",
        "rows": 3,
        "bad_rows": 0,
        "bad_values": 0,
        "step_key": "iteration",
        "time_key": None,
        "resumes": 0,
        "metrics": {
            "total": {
                "count": 2,
                "non_finite": 1,
                "first": 0.8,
                "last": 0.6,
                "min": 0.6,
                "max": 0.8,
                "first_step": 1,
                "last_step": 3,
            }
        },
    }


def test_real_trainers_logs_match_their_known_figures(shared_data):
    truths = json.loads((shared_data / "truth.json").read_text())
    for name, truth in truths.items():
        found = json.loads(run(shared_data / name, "--json").stdout)
        metric = truth["metric"]["name"]

        assert (found["rows"], found["step_key"]) == (truth["rows"], truth["step_key"]), name
        assert {"name": metric, **found["metrics"][metric]}.items() >= truth["metric"].items(), name
        assert found["resumes"] == (2 if "detectron2" in name else 0), name
    assert len(truths) == 15


def test_many_rows_on_one_step_are_all_kept_and_are_no_resume(log):
    rows = [
        {"epoch": e, **({"loss": n} if n < 5 else {"val": 0.5})} for e in (1, 2) for n in range(6)
    ]
    log.write_text("\n".join(map(json.dumps, rows)))

    found = json.loads(run(log, "--json").stdout)

    counts = {name: figures["count"] for name, figures in found["metrics"].items()}
    assert (counts, found["resumes"]) == ({"loss": 10, "val": 2}, 0)


def test_the_table_goes_to_standard_output_and_skipped_lines_to_standard_error(log):
    log.write_text('{"step":2,"a\\u001b[2J":1.5}\noops\n{"step":1,"a\\u001b[2J":2}\n{"step":')

    done = run(log)

    assert "Resumes  1" in done.stdout
    assert done.stdout.splitlines()[-1].split() == ["a\\x1b[2J", "2", "0", "1.5", "2", "1.5", "2"]
    assert done.stderr.splitlines() == [
        f"{log}: line 2: The line is not a JSON object.",
        f"{log}: The last 8 bytes are not a complete row yet.",
    ]


def test_the_step_key_and_a_pattern_can_be_given(log):
    log.write_text("at 5 loss 2\n")

    done = run(log, "--json", "--step-key", "n", "--line-pattern", r"(?P<n>\d) loss (?P<l>\d)")

    assert list(json.loads(done.stdout)["metrics"]) == ["l"]


def test_a_file_with_no_metrics_says_what_to_try(log):
    log.write_text("1,0.9\n2,0.8\n")

    assert "A CSV needs a header" in run(log).stderr


@pytest.mark.parametrize("content", [None, b"\x1f\x8b\x08\0"])
def test_a_missing_or_binary_file_exits_2_with_its_name(log, content):
    if content:
        log.write_bytes(content)

    done = subprocess.run([TAILBOARD, "inspect", log], capture_output=True, text=True)

    assert (done.returncode, done.stdout, len(done.stderr.splitlines())) == (2, "", 1)
    assert str(log) in done.stderr


def test_it_reads_a_pipe_and_imports_no_django():
    command = [sys.executable, "-X", "importtime", TAILBOARD, "inspect", "--json", "/dev/stdin"]

    done = subprocess.run(command, input="a,b\n1,2\n", capture_output=True, text=True, check=True)

    assert json.loads(done.stdout)["rows"] == 1
    assert "django" not in done.stderr


def test_the_table_shows_a_last_value_that_is_not_finite(log):
    log.write_text('{"step":1,"loss":0.8}\n{"step":2,"loss":0.5}\n{"step":3,"loss":NaN}\n')

    row = run(log).stdout.splitlines()[-1]

    assert row.split() == ["loss", "2", "1", "0.8", "nan", "0.5", "0.8"]
    assert json.loads(run(log, "--json").stdout)["metrics"]["loss"]["last"] == 0.5
