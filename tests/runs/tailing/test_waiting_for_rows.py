"""What a run's page says while its log has given no rows."""

import pytest

from runs import tasks
from tests.support.factories import make_user


@pytest.mark.parametrize(
    ("content", "has_lines"), [(b"hello there, nothing here\n", True), (b"", False)]
)
def test_the_page_says_when_no_line_was_read_as_metrics(followed, client, content, has_lines):
    followed.write(content).settle()
    tasks.detect_and_enqueue()
    client.force_login(make_user("admin"))

    page = client.get(followed.run.get_absolute_url()).text

    followed.run.refresh_from_db()
    assert (followed.run.activity, followed.log.error) == ("waiting", "")
    assert ("has lines, but none was read as metrics" in page) == has_lines
