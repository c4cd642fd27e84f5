import math

import pytest

ROWS = [{"step": 1, "loss": 0.9}, {"step": 2, "loss": 0.75}]


@pytest.mark.parametrize(
    "text",
    [
        "step,loss\n1,0.9\n2,0.75\n",
        "step,loss\r\n1,0.9\r\n2,0.75",
        "step,loss\r1,0.9\r2,0.75\r",
        "step,loss\r\r\n1,0.9\r\r\n2,0.75\r\r\n",
        "\ufeffstep,loss\n1,0.9\n\ufeffstep,loss\n2,0.75\n",
        "step\tloss\n1\t0.9\n2\t0.75\n",
        "step|loss\n1|0.9\n2|0.75\n",
        "step;loss\n1;0,9\n2;0,75\n",
        "sep=;\nstep;loss\n1;0,9\n2;7,5e-1\n",
        'step,loss\n1,"0,9"\n2,"0,75"\n',
        "    step,    loss\n       1,     0.9\n       2,    0.75\n",
        '"step", "loss"\n"1", "0.9"\n"2", "0.75"\n',
        '#{"t_start": 1.5, "env_id": "a"}\nstep,loss\n1,0.9\n# resumed\n2,0.75\n',
        "Report of the run, by day\n\nstep,loss\n1,0.9\n2,0.75\n",
        "Run 7,\n,\nstep,loss\n1,0.9\n,\n2,0.75\n",
        "# a, b\nValues,,\nstep,loss,\n1,0.9,\n2,0.75,\n",
        "# step,loss\n1,0.9\n2,0.75\n",
        "step,loss,\n1,0.9,\n2,0.75\n",
        ",step,loss\n0,1,0.9\n1,2,0.75\n",
        "step,loss\n1,0.9\nstep,loss\n2,0.75\n",
        "step,loss\n1,0.9\nloss,step\n0.75,2\n",
        "step,loss\n1,0.9\nstep,note,loss\n2,ok,0.75\n",
        'step,note,loss\n1,"a\n""b"", c\n",0.9\n2,"3,4,5",0.75\n',
        "tag,step,loss\nlr=0.1,1,0.9\nlr=0.1,2,0.75\n",
        "step,loss,done,val\n1,0.9,False,n/a\n2,0.75,True,\n",
    ],
)
def test_tables_as_they_are_written_give_the_same_rows_however_they_grow(read, text):
    for encoding in ("utf-8", "utf-16"):
        data = text.encode(encoding)
        for log in (read(data), read(data, cuts=range(len(data)))):
            assert (log.rows, log.problems, log.cursor.layout.format) == (ROWS, [], "csv")
            assert log.cursor.offset == len(data)


def test_a_header_may_change_to_wholly_other_names(read):
    assert read(b"a,b\n1,2\nc,d\n3,4\n").rows == [{"a": 1, "b": 2}, {"c": 3, "d": 4}]


def test_a_header_may_hold_numbers_and_the_same_name_twice(read):
    log = read(b"step,acc,acc,0.5\n1,2,3,4\nstep,acc,acc,0.5\n5,6,7,8\n")

    assert log.rows[1:] == [{"step": 5, "acc": 6, "acc (2)": 7, "0.5": 8}]


def test_one_column_is_a_table(read):
    assert read(b"loss\n0.5\n0.25\n").rows == [{"loss": 0.5}, {"loss": 0.25}]


def test_a_windows_code_page_is_read(read):
    assert read("step,café,".encode() + b"\xb0C\n1,2,3\n").rows == [
        {"step": 1, "café": 2, "\ufffdC": 3}
    ]


def test_non_finite_cells_count(read):
    nan, low, high = (row["x"] for row in read(b"step,x\n1,nan\n2,-inf\n3,1e999\n").rows)

    assert (math.isnan(nan), low, high) == (True, -math.inf, math.inf)


@pytest.mark.parametrize(
    "line",
    [b"7", b"7,0.1,9", b"7,0.48,0.3", b"Resuming now, please wait", b'7,"0.4', b"Traceback"],
)
def test_a_bad_line_never_blocks_the_next_or_becomes_the_header(read, line):
    data = b"step,loss\n1,0.9\n" + line + b"\n2,0.75\n"

    log = read(data + b"3,", cuts=[len(data)])

    assert (log.rows[:2], log.skipped) == (ROWS, [(3, 0)])


def test_a_stray_quote_does_not_hold_up_a_live_table(read):
    data = b'step,loss\n1,0.9\n7,"0.4\n2,0.75\n'

    assert read(data + b'3,0.5"\n', cuts=[len(data)]).rows[:2] == ROWS


@pytest.mark.parametrize("cell", ["#DIV/0!", "about 3", "1_000", "9" * 400, '"1,234"'])
def test_a_cell_that_is_no_clear_number_is_a_bad_value(read, cell):
    log = read(f"step,loss\n1,0.9\n2,{cell}\n".encode())

    assert (log.rows[1], log.skipped) == ({"step": 2}, [(3, 1)])


def test_a_spreadsheets_error_in_the_first_cell_is_no_comment(read):
    log = read(b"loss,step\n0.9,1\n#DIV/0!,2\n")

    assert (log.rows[1], log.skipped) == ({"step": 2}, [(3, 1)])


def test_a_column_of_ambiguous_numbers_is_not_dropped_in_silence(read):
    log = read(b'step,tokens\n1,"12,288"\n2,"24,576"\n')

    assert log.skipped == [(2, 2)]
    assert "decimals or thousands" in log.problems[0].reason


def test_grouped_numbers_are_read_where_they_are_clear(read):
    german = read("a;b;c\n1.234,5;1,234;1\xa0234\n".encode())
    english = read(b'a,b\n"1,234.5","1,234,567"\n')

    assert german.rows == [{"a": 1234.5, "b": 1.234, "c": 1234}]
    assert english.rows == [{"a": 1234.5, "b": 1234567}]


@pytest.mark.parametrize(
    "table",
    [
        "epoch,loss\n1,4\n2,2\nTotal,6\n",
        'model;step;loss\na;1;4\na;2;2\n"Grand total:";;6\n',
        "name,step,loss\na,1,4\na,2,2\nTotal,3,6\n",
        "fold,loss\n1,4\n2,2\nmean,3\n",
        ",step,loss\n0,1,4\n1,2,2\nAverage,1.5,3\n",
    ],
)
def test_a_total_or_a_mean_under_the_rows_is_skipped_and_named(read, table):
    found = read(table.encode())

    assert [row["loss"] for row in found.rows] == [4, 2]
    assert [(p.line, p.reason) for p in found.problems] == [
        (4, "The line is a total or another summary of the rows.")
    ]


def test_a_total_among_the_terms_of_each_step_is_a_row(read):
    found = read(b"term,step,loss\ntotal,1,3\nkl,1,1\n")

    assert found.rows == [{"step": 1, "loss": 3}, {"step": 1, "loss (kl)": 1}]


def test_a_mean_that_has_its_own_step_is_a_row(read):
    found = read(b"dataset,step,acc\nc4,1,2\nmean,1,3\n")

    assert found.rows == [{"step": 1, "acc": 2}, {"step": 1, "acc (mean)": 3}]
