"""The real parts that tests run on. Each starts when a test first asks for it."""

import tempfile
from pathlib import Path

import pytest

from dashboard.local import postgres, redis
from dashboard.local.children import Children
from tests.bootstrap import FOLDER, ROOT
from tests.stack.smtp import Smtp
from tests.stack.sshd import Sshd

CHECKOUT = Path(__file__).resolve().parent.parent


@pytest.fixture(scope="session")
def children():
    """Starts programs that end with the test run, even where it is killed."""
    sockets = [FOLDER.sockets("postgres"), FOLDER.sockets("redis")]
    with Children(ROOT / "children", throwaway=[ROOT, *sockets]) as started:
        yield started


@pytest.fixture(scope="session")
def servers(children):
    """The Postgres and Redis that Django's settings name in this process."""
    started = {
        "redis": children.start(redis.program(FOLDER)),
        "postgres": children.start(postgres.program(FOLDER, durable=False)),
    }
    for server in started.values():
        server.wait_until_ready()
    return started


@pytest.fixture(scope="session")
def django_db_modify_db_settings(servers):
    """pytest-django asks for this just before it makes the test database."""


@pytest.fixture(scope="session")
def django_db_keepdb():
    """The whole server is thrown away, so the database need not be dropped."""
    return True


@pytest.fixture
def make_sshd(children):
    made = []

    def make(extra_config=""):
        made.append(Sshd(children, Path(tempfile.mkdtemp(prefix="sshd-", dir=ROOT)), extra_config))
        return made[-1]

    yield make
    for server in made:
        server.stop()


@pytest.fixture
def sshd(make_sshd):
    return make_sshd()


@pytest.fixture
def make_smtp(tmp_path, monkeypatch):
    """With `password=`, the server demands STARTTLS, and this process trusts its certificate."""
    made = []

    def make(password=""):
        made.append(Smtp(password, tmp_path / f"authority-{len(made)}.pem"))
        if password:
            monkeypatch.setenv("SSL_CERT_FILE", str(made[-1].ca_file))
        return made[-1]

    yield make
    for server in made:
        server.stop()


@pytest.fixture
def smtp(make_smtp):
    return make_smtp()


@pytest.fixture(scope="session")
def shared_data():
    """Real trainers' public logs and configs, which lie beside the checkout or not at all."""
    folder = CHECKOUT.parent / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the public sample files are not beside this checkout")
    return folder
