import numpy as np
import pytest
from tensorboardX import SummaryWriter
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.proto.tensor_pb2 import TensorProto

from runs.logs import limits
from runs.logs.limits import Unreadable

NOON = 1767268800.0


@pytest.fixture
def written(tmp_path):
    def write(log):
        with SummaryWriter(str(tmp_path)) as writer:
            log(writer)
        (path,) = tmp_path.iterdir()
        return path.read_bytes()

    return write


def losses(writer, steps=range(3)):
    for step in steps:
        writer.add_scalar("train/loss", step / 4, step, walltime=NOON + step)


def rows(steps):
    return [{"step": step, "wall_time": NOON + step, "train/loss": step / 4} for step in steps]


def test_scalars_are_read_however_the_file_grows_and_the_rest_is_passed_over(read, written):
    def log(writer):
        writer.add_text("notes", "loss=3", 0)
        losses(writer, [0, 1, 2**40])
        writer.add_histogram("weights", np.arange(9), 1, bins=3)

    data = written(log)

    for found in (read(data), read(data, cuts=range(len(data)))):
        assert (found.rows[:2], found.rows[2]["step"]) == (rows([0, 1]), 2**40)
        assert (len(found.rows), found.problems, found.cursor.offset) == (3, [], len(data))
        assert (found.cursor.keys.step, found.cursor.keys.time) == ("step", "wall_time")


def test_scalars_written_as_tensors_are_read(read, written):
    tensors = {
        "listed": TensorProto(dtype="DT_FLOAT", float_val=[0.5]),
        "packed": TensorProto(dtype="DT_FLOAT", tensor_content=np.float32(1.5).tobytes()),
        "double": TensorProto(dtype="DT_DOUBLE", double_val=[0.1]),
        "vector": TensorProto(
            dtype="DT_FLOAT", float_val=[1, 2], tensor_shape={"dim": [{"size": 2}]}
        ),
    }
    summary = Summary(value=[Summary.Value(tag=tag, tensor=t) for tag, t in tensors.items()])

    data = written(lambda writer: writer.file_writer.add_summary(summary, 7, NOON))

    assert read(data).rows == [
        {"step": 7, "wall_time": NOON, "listed": 0.5, "packed": 1.5, "double": 0.1}
    ]


@pytest.mark.parametrize(
    ("tensor", "number"),
    [
        ({"dtype": "DT_HALF", "half_val": [int(np.float16(-1.5).view(np.uint16))]}, -1.5),
        ({"dtype": "DT_HALF", "tensor_content": np.float16(0.25).tobytes()}, 0.25),
        ({"dtype": "DT_HALF", "half_val": [0x7C00]}, np.inf),
        ({"dtype": "DT_BFLOAT16", "half_val": [0x4049]}, 3.140625),
        ({"dtype": "DT_BFLOAT16", "tensor_content": b"\xc0\xbf"}, -1.5),
        ({"dtype": "DT_UINT8", "int_val": [200]}, 200),
        ({"dtype": "DT_INT8", "tensor_content": b"\xff"}, -1),
        ({"dtype": "DT_INT16", "int_val": [-300]}, -300),
        ({"dtype": "DT_UINT16", "tensor_content": b"\xff\xff"}, 65535),
        ({"dtype": 22, "tensor_content": b"\xff" * 4}, 2**32 - 1),
        ({"dtype": 23, "tensor_content": np.uint64(2**63).tobytes()}, 2**63),
        ({"dtype": "DT_COMPLEX64", "scomplex_val": [1, 2]}, None),
        ({"dtype": "DT_BOOL", "bool_val": [True]}, None),
        ({"dtype": "DT_FLOAT", "tensor_content": b"abc"}, None),
    ],
)
def test_a_scalar_of_any_type_is_read_or_counted_as_bad(read, written, tensor, number):
    summary = Summary(value=[Summary.Value(tag="loss", tensor=TensorProto(**tensor))])

    found = read(written(lambda writer: writer.file_writer.add_summary(summary, 7, NOON)))

    assert [row.get("loss") for row in found.rows] == [number]
    assert found.skipped == ([(2, 1)] if number is None else [])


def test_a_scalar_named_like_a_step_is_only_a_metric(read, written):
    def log(writer):
        writer.add_scalar("global_step", 50, 1)
        writer.add_scalar("step", 60, 2)

    found = read(written(log))

    assert found.cursor.keys.step == "step"
    assert (found.rows[1]["step"], found.rows[1]["step (2)"]) == (2, 60)


@pytest.mark.parametrize("damage", [b"\xff", bytes(30)])
def test_a_damaged_record_is_counted_and_the_next_is_found(read, written, damage):
    data = written(losses)
    at = data.index(b"train/loss", data.index(b"train/loss") + 1) - 28

    found = read(data[:at] + damage + data[at + len(damage) :])

    assert (found.rows, found.skipped) == (rows([0, 2]), [(3, 0)])


def test_a_huge_record_is_passed_without_being_held(read, written, monkeypatch):
    monkeypatch.setattr(limits, "LINE_BYTES", 500)
    data = written(lambda writer: (writer.add_text("notes", "x" * 5000), losses(writer)))

    found = read(data, cuts=range(0, len(data), 400))

    assert (found.rows, found.problems) == (rows(range(3)), [])


def test_another_file_is_refused_as_events(read):
    with pytest.raises(Unreadable, match="not a TensorBoard event file"):
        read(b'{"step": 1, "loss": 2}\n', format="tensorboard")
