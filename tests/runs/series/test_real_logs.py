"""Files read by the real follower, as far as their charts and exports."""

import csv
import io
import json

import numpy as np
import pytest

from runs.series import catalog, charts, export
from runs.series.summary import summaries
from tests.stack.wait import until
from tests.support.polling import Followed, json_rows

pytestmark = pytest.mark.django_db


@pytest.fixture
def follow(tmp_path):
    made = []

    def following(data, name="metrics"):
        made.append(Followed(tmp_path / f"{name}.log"))
        return made[-1].write(data).settle()

    yield following
    for each in made:
        each.follower.close()


def test_iterations_that_restart_with_each_epoch_make_one_rising_line(follow, shared_data):
    followed = follow((shared_data / "logs/mmdet_log.json").read_bytes())

    loss, lr, evaluated = charts.charts(followed.run, ["loss", "lr", "bbox_mAP"])

    assert catalog.resume_count(followed.log) == 0
    assert (loss["points"], lr["superseded"]["points"]) == (1752, 0)
    assert (np.diff(loss["x"]) > 0).all()
    assert list(evaluated["x"]) == [7300 * epoch for epoch in range(1, 13)]


def test_the_step_budget_is_found_in_a_log_that_states_it(follow, shared_data):
    run = follow((shared_data / "logs/llamafactory_trainer_log.jsonl").read_bytes()).run

    summary = summaries([run])[run.pk]

    assert (summary.step_budget, summary.main_metric, summary.last_value) == (2178, "loss", 1.9787)


def test_the_main_line_and_its_resumes_go_on_across_a_replaced_file(follow):
    followed = follow(json_rows([1, 2, 3, 4]))

    followed.write(json_rows([3, 4, 5], restarted=1)).settle()

    [loss] = charts.charts(followed.run, ["loss"])
    assert (list(loss["x"]), list(loss["resumes"])) == ([1, 2, 3, 4, 5], [3])
    assert [segment["x"] for segment in charts.segments(followed.run)] == [3]


@pytest.mark.parametrize("write", [export.csv_rows, export.json_lines])
def test_an_export_reads_back_as_the_same_rows(follow, write):
    lines = b'{"step":1,"a":NaN,"b":{"c":1e-7}}\n{"step":5000000000,"a":-Infinity,"d":0.1}\n'
    original = follow(lines)

    copy = follow(b"".join(write(original.run)), name="copy")

    assert copy.rows() == original.rows() != []


@pytest.mark.e2e
def test_the_export_command_streams_every_row(instance, tmp_path):
    log = tmp_path / "long.jsonl"
    log.write_bytes(json_rows(range(25_000)))
    instance.cli("watch", "exported", "--host", "local", "--log", log)
    until(lambda: instance.api.get("/runs/exported").json()["rows"] == 25_000)

    lines = instance.cli("export", "exported", "--format", "jsonl").stdout.splitlines()
    table = list(csv.reader(io.StringIO(instance.cli("export", "exported").stdout)))
    refused = instance.cli("export", "exported", "--metric", "los", check=False)

    assert list(map(json.loads, lines)) == list(map(json.loads, log.read_text().splitlines()))
    assert (len(table), table[0], table[-1]) == (25_001, ["step", "loss"], ["24999", "6249.75"])
    assert (refused.returncode, refused.stdout, "'loss'" in refused.stderr) == (2, "", True)
