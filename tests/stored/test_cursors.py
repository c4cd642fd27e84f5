"""A log that release 0.1.0 was reading goes on under the same metric names."""

import pytest

from runs.tailing.models import Log
from tests.support.factories import make_user
from tests.support.polling import Followed

HEADER = "step,écart,durée,durèe\n"
ROWS = "1,0.5,2,3\n2,0.4,2,3\n"
NEW_ROW = "3,0.3,2,3\n"
# Made by 0.1.0's `Reader` from `HEADER + ROWS` in Windows-1252, which that release decoded.
CURSOR = {
    "offset": 43,
    "lines": 3,
    "rows": 2,
    "checksum": 2351135556826928495,
    "head": ["ce96566543243dd8", "ce96566543243dd8", "ce96566543243dd8"],
    "before": "ce96566543243dd8",
    "mtime": 0,
    "layout": {
        "format": "csv",
        "encoding": "",
        "delimiter": ",",
        "header": ["step", "écart", "durée", "durèe"],
        "decimal_comma": False,
    },
    "skipping_line": False,
    "skipping_bytes": 0,
    "keys": {
        "step": "step",
        "epoch": "",
        "time": "",
        "time_scale": 1.0,
        "step_chosen": False,
        "votes": {"step": 2},
    },
    "earlier_offset": 0,
    "earlier_head": "",
}
LATER = {
    "a row is appended": HEADER + ROWS + NEW_ROW,
    "the header is repeated": HEADER + ROWS + HEADER + NEW_ROW,
    "a column is added": (HEADER[:-1] + ",lr\n") + (ROWS + NEW_ROW).replace("\n", ",\n"),
    "the file is replaced": HEADER + NEW_ROW,
}


@pytest.mark.django_db
@pytest.mark.parametrize("text", LATER.values(), ids=LATER)
def test_a_windows_1252_table_keeps_its_metric_names(tmp_path, text):
    # The same text in UTF-8 stores the rows under the names that 0.1.0 gave them.
    followed = Followed(tmp_path / "metrics.csv").write((HEADER + ROWS).encode()).poll()
    Log.objects.update(cursor=CURSOR)

    followed.write(text.encode("cp1252")).restart().settle()

    assert followed.bad_lines() == []
    assert followed.rows() == [
        {"step": step, "écart": value, "durée": 2, "durèe": 3}
        for step, value in [(1, 0.5), (2, 0.4), (3, 0.3)]
    ]


PRINTED = b"iter 1: lm loss: 4.5 | ppl 90\niter 2: lm loss: 4.0 | ppl 55\n"
# Made by 0.1.0's `Reader` from `PRINTED`, in which it found `iter` and `loss`.
TEXT_CURSOR = CURSOR | {
    "offset": 60,
    "lines": 2,
    "checksum": 0,
    "head": ["78555200802e07a7", "49d27a0e13c357c8", "49d27a0e13c357c8"],
    "before": "49d27a0e13c357c8",
    "layout": CURSOR["layout"] | {"format": "text", "delimiter": "", "header": []},
    "keys": CURSOR["keys"] | {"step": "iter", "votes": {"iter": 2}},
}


@pytest.mark.django_db
def test_printed_output_keeps_its_names_until_it_is_read_again(tmp_path, client):
    followed = Followed(tmp_path / "out.log").write(b"iter=1 loss=4.5\niter=2 loss=4.0\n").poll()
    Log.objects.update(cursor=TEXT_CURSOR)
    client.force_login(make_user())
    page, offer = "/runs/out/logs/", "An earlier release of Tailboard began reading this log"

    followed.write(PRINTED + b"iter 3: lm loss: 3.5 | ppl 33\n").restart().settle()

    assert followed.rows() == [{"iter": n, "loss": 5 - n / 2} for n in (1, 2, 3)]
    assert offer in client.get(page).text

    client.post(f"{page}{followed.log.pk}/reread/")

    assert followed.settle().rows()[2:] == [{"iter": 3, "lm loss": 3.5, "ppl": 33}]
    assert offer not in client.get(page).text
