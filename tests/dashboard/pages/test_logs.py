import re

import pytest

from dashboard.queries import run_status
from runs.models import Run
from tests.support.factories import make_user
from tests.support.polling import Followed, json_rows

PAGE = "/runs/metrics/logs/"


@pytest.fixture
def followed(db, tmp_path):
    return Followed(tmp_path / "metrics.log")


def test_a_viewer_sees_what_was_skipped_as_text_and_no_forms(followed, client):
    followed.write(b"<b>step</b>,loss\n1,2\nabout 2,3\n3\n").poll()
    client.force_login(make_user("viewer"))

    page = client.get(PAGE).text

    assert "Skipped: 1 line and 1 value" in page
    assert "column “&lt;b&gt;step&lt;/b&gt;” is not a number" in page
    assert "Change how it is read" not in page


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (None, "Waiting for the file"),
        (b"Hello\n", "needs a line pattern"),
        (b"\x89PNG\r\n", "is a binary file (PNG)"),
        (json_rows(range(50_000)), "Reading the log's history"),
        (json_rows([1]), "Up to date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_panel_says_where_the_log_stands(followed, client, data, words):
    (followed.write(data) if data else followed).poll()
    client.force_login(make_user("viewer"))

    assert words in client.get(f"{PAGE}{followed.log.pk}/").text


@pytest.mark.parametrize(("data", "is_open"), [(b"Hello\n", True), (b"step,loss\n1,2\n", False)])
def test_the_pattern_field_is_unfolded_for_a_log_that_gives_no_rows(
    followed, client, data, is_open
):
    followed.write(data).poll()
    client.force_login(make_user())

    assert bool(re.search(r"<details open>\s*<summary>Change", client.get(PAGE).text)) == is_open


def test_a_refused_pattern_stays_in_its_field(followed, client):
    client.force_login(make_user())

    reply = client.post(f"{PAGE}{followed.log.pk}/reread/", {"line_pattern": "(?P<loss>"})

    assert reply.status_code == 422
    assert "is not a regular expression" in reply.text
    assert 'value="(?P&lt;loss&gt;"' in reply.text


def test_the_forms_change_the_step_add_a_log_and_split_the_run(followed, client):
    followed.write(json_rows([1, 2, 1], detect=5)).poll()
    client.force_login(make_user())
    step_key = f"{PAGE}{followed.log.pk}/step-key/"

    client.post(step_key, {"step_key": "column:detect"})
    assert followed.log.step_key == "detect"
    client.post(step_key, {"step_key": "detect"})
    page = client.post(f"{PAGE}add/", {"path": "/eval.log"}, follow=True).text
    assert "Following /eval.log." in page
    assert 'value="metrics-2"' in page

    assert client.post(f"{PAGE}split/", {"name": "metrics-2"}).url == "/runs/metrics-2/"
    assert "No longer followed" in client.get(PAGE).text


@pytest.mark.parametrize(
    ("data", "words"),
    [(b"\x89PNG\r\n", "is a binary file"), (json_rows([1, 2, 1]), "went back to its first step")],
    ids=["error", "split"],
)
def test_a_logs_notice_shows_once_on_each_tab_also_after_a_refresh(followed, client, data, words):
    followed.write(data).poll()
    client.force_login(make_user("viewer"))

    page = client.get(PAGE).text
    header_url = re.search(r'data-live="([^"]*/header/[^"]*)"', page)[1]

    assert page.count(words) == 1
    assert words not in client.get(header_url).text
    assert client.get("/runs/metrics/output/").text.count(words) == 1


def test_a_secret_in_a_columns_name_is_shown_nowhere(followed, client):
    token = "hf_" + "Zq7" * 12
    followed.write(f"step,{token},password=abc\n1,2,3\n2,3,x\n".encode()).poll()
    client.force_login(make_user("viewer"))

    for url in (PAGE, f"/api/v1/runs/metrics/logs/{followed.log.pk}/bad-lines"):
        text = client.get(url).text
        assert "looks like a token" in text
        assert token not in text and "password=abc" not in text
    assert followed.steps() == [1, 2] and token not in followed.rows()[0]


UNCLEAR = b"".join(b"step %d lr 0.1\nloss and accuracy (0.5, 0.9)\n" % n for n in range(4))


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (UNCLEAR, "4 lines seem to hold results"),
        (b"step,loss,acc\n1,2,3\n2,1\n3,1\n4,1\n", "The line has 2 cells, and the header has 3."),
    ],
)
def test_a_log_that_is_partly_understood_flags_its_run(followed, client, data, cause):
    followed.write(data).poll()
    client.force_login(make_user("viewer"))

    assert "Log partly understood" in client.get("/").text
    assert cause in client.get("/runs/metrics/").text
    assert cause in client.get(PAGE).text


def test_a_table_whose_rows_are_all_short_says_so(followed):
    followed.write(b"step,loss,acc\n1,2\n2,1\n").poll()

    assert "The line has 2 cells, and the header has 3." in followed.log.error


def test_a_bar_gives_the_run_its_budget_and_time_left(followed):
    bars = (f"\r{n}%|#  | {n}/100 [00:0{n}<01:30, 1it/s, loss=0.{n}]" for n in range(1, 5))
    followed.write("".join(bars).encode()).poll().poll()
    Run.objects.update(activity="active")

    status = run_status.status_of(Run.objects.get())

    assert (status.budget, status.seconds_left, status.log_warnings) == (100, 90, [])


def test_sample_lines_show_what_is_read_as_text_and_without_secrets(followed, client):
    followed.write(b"<i>hello</i> password=swordfish123\niter 1: loss 4.5\n").poll()
    client.force_login(make_user())
    samples = f"{PAGE}{followed.log.pk}/samples/"

    detected = client.get(samples).text
    picked = client.get(samples, {"line_pattern": r"(?:fish|loss )(?P<mine>[\d.]+)"}).text

    assert "loss <b>4.5</b>" in detected and "&lt;i&gt;hello" in detected
    assert re.findall(r"mine <b>(.*?)</b>", picked) == ["4.5"]
    assert "swordfish" not in detected + picked
    assert "is not a regular expression" in client.get(samples, {"line_pattern": "(?P<a"}).text
    assert followed.rows() == [{"iter": 1, "loss": 4.5}]


@pytest.mark.parametrize("role", ["viewer", "operator"])
def test_only_those_who_manage_the_run_see_sample_lines(followed, client, role):
    followed.write(b"iter 1: loss 4.5\n").poll()
    client.force_login(make_user(role))

    assert client.get(f"{PAGE}{followed.log.pk}/samples/").status_code == 403
    assert "Sample lines" not in client.get(PAGE).text


def test_a_log_by_epochs_says_epoch(followed, client):
    followed.write(b"Epoch 1/9\nloss: 0.5\nEpoch 2/9\nloss: 0.4\n").poll()
    client.force_login(make_user("viewer"))

    page = client.get("/runs/metrics/").text

    assert "Epoch <b>2</b> of 9" in page and '<option value="step">Epoch</option>' in page
