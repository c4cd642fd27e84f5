"""Files read by the real follower, as far as their charts and exports."""

import numpy as np
import pytest

from runs.series import catalog, charts, export
from runs.series.summary import summaries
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
