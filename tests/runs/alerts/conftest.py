import pytest

from tests.support.factories import make_run, make_user
from tests.support.scenes import scene  # noqa: F401


@pytest.fixture
def admin(db):
    return make_user("admin")


@pytest.fixture
def run(admin):
    return make_run()


@pytest.fixture
def mailbox(smtp, settings):
    settings.EMAIL_URL = smtp.url
    return smtp.messages
