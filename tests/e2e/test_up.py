import re

import pytest

pytestmark = pytest.mark.e2e


def test_the_first_start_prints_a_link_that_signs_the_owner_in(instance, page):
    link = re.search(r"one-time link: (\S+)", instance.output)[1]

    page.goto(link)

    assert link.startswith(instance.url)
    assert "/welcome/" in page.url
