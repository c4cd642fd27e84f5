import gzip
import pickle
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.logs import survey
from runs.logs.detect import sniff
from runs.logs.limits import Unreadable


@pytest.mark.parametrize(
    ("head", "found"),
    [
        (b'{"step": 1, "loss": 2}\n{"step": 2, "lo', "jsonl"),
        (b'Using seed=3\n{"loss": 2}\n{"loss": 1}\n', "jsonl"),
        (b"step,loss\n1,2\n", "csv"),
        (b'{"lr": 1}\nstep=1 loss=2\nstep=2 loss=1\n', "text"),
        (b'{\n  "epoch": 1,\n  "log_history": [\n    {', "json"),
        (b'{\n  "lr": 0.1,\n  "batch": 32\n}\n', None),
        (b'{"prompt": "hello"}\n', None),
        (b"lr: 0.1\nbatch: 32\n", None),
        (b"# Notes\n\nSome words, and more words.\n", None),
        (gzip.compress(b"step,loss\n1,2\n", mtime=0), None),
        (b"", None),
    ],
)
def test_logs_are_told_from_other_files_by_content(head, found):
    assert sniff(head) == found


@pytest.mark.parametrize(
    "data",
    [gzip.compress(b"a,b\n", mtime=0), pickle.dumps({"a": 1}), random.Random(1).randbytes(2000)],
)
@pytest.mark.parametrize("chosen", ["", "jsonl"])
def test_a_binary_file_is_refused_by_name(read, data, chosen):
    with pytest.raises(Unreadable, match=r"^train\.log is a binary file"):
        read(data, format=chosen)


def test_a_preview_leaves_out_the_row_that_the_head_cuts_off():
    preview = survey.of_head(b"step,loss\n1,0.5\n2,0.2")

    assert (preview.cursor.rows, preview.metrics["loss"].last) == (1, 0.5)


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_marks_and_line_ends_keep_names_offsets_and_line_numbers_right(read, end, encoding):
    data = end.join(['{"step":1,"損😀":3}', "oops", '{"step":2}', "oops", ""]).encode(encoding)

    for log in (read(data), read(data, cuts=range(len(data)))):
        assert log.rows == [{"step": 1, "損😀": 3}, {"step": 2}]
        assert (log.skipped, log.cursor.offset) == ([(2, 0), (4, 0)], len(data))


PIECES = [
    *(b'{"step": 1}', b"step,loss", b"1,2", b"a=1", b"nan", b"1e999", b"\xff\xfe", b"\xef\xbb\xbf"),
    *(bytes([byte]) for byte in b'\n\n\n\r\0",;\t #{}[]:\xe6'),
    bytes(5),
]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    data=st.lists(st.sampled_from(PIECES), max_size=30).map(b"".join),
    chosen=st.sampled_from(["", "jsonl", "csv", "text", "json"]),
)
def test_any_bytes_are_read_or_refused_and_the_cursor_stays_inside_them(read, data, chosen):
    try:
        log = read(data, cuts=[len(data) // 2], format=chosen)
    except Unreadable as refusal:
        assert str(refusal).startswith("train.log ")
    else:
        assert log.cursor.offset <= len(data)
        assert log.cursor.rows == len(log.rows)
        assert not any("\0" in name for name in log.cursor.layout.header)
