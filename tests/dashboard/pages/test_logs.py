import pytest

from tests.factories import make_user
from tests.followed import Followed, json_rows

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
        (json_rows(range(50_000)), "Catching up"),
        (json_rows([1]), "Up to date"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_panel_says_where_the_log_stands(followed, client, data, words):
    (followed.write(data) if data else followed).poll()
    client.force_login(make_user("viewer"))

    assert words in client.get(f"{PAGE}{followed.log.pk}/").text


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
