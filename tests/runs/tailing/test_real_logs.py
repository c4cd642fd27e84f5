import json
from dataclasses import asdict

from tensorboardX import SummaryWriter

from runs.series import catalog
from tests.stack.wait import until
from tests.support.polling import Followed


def test_real_trainers_logs_are_stored_right_when_they_grow_in_pieces(followed, shared_data):
    for name, truth in json.loads((shared_data / "truth.json").read_text()).items():
        data = (shared_data / name).read_bytes()
        log = Followed(followed.path.with_name(name.removeprefix("logs/").replace(".", "-")))
        for start in range(0, len(data), piece := len(data) // 3 + 1):
            log.append(data[start : start + piece]).poll()

        metrics = {metric.name: asdict(metric) for metric in catalog.metrics(log.run)}
        assert (log.log.rows, log.log.step_key or None) == (truth["rows"], truth["step_key"]), name
        assert truth["metric"].items() <= metrics[truth["metric"]["name"]].items(), name
        assert (log.log.bad_rows, log.log.bad_values, log.log.error) == (0, 0, ""), name
        log.run.delete()


def test_an_event_file_is_followed_while_its_writer_has_it_open(followed, tmp_path):
    with SummaryWriter(str(tmp_path / "events")) as writer:
        log = Followed(next((tmp_path / "events").iterdir()))
        for step in range(3):
            writer.add_scalar("loss", 1 / 2**step, step)
            until(lambda step=step: (writer.flush(), log.poll().log.rows)[1] == step + 1)

    assert [row["loss"] for row in log.rows()] == [1, 0.5, 0.25]
    assert log.log.time_key == "wall_time"
