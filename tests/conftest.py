"""The real parts that tests run on. Each starts when a test first asks for it."""

import os
import tempfile
from pathlib import Path

import pytest

from dashboard.local import forking, postgres, redis
from dashboard.local.supervisor import Children
from tests import network_guard
from tests.bootstrap import FOLDER, ROOT
from tests.stack import browser
from tests.stack.smtp import Smtp
from tests.stack.sshd import Sshd
from tests.support.launching import launch  # noqa: F401

CHECKOUT = Path(__file__).resolve().parent.parent
GUARD_REPORTS = ROOT / "network-guard"
GUARD_ENV = {
    "PYTHONPATH": str(CHECKOUT / "tests" / "stack" / "startup"),
    "NETWORK_GUARD_REPORTS": str(GUARD_REPORTS),
}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Run only the tests that need no server.")


@pytest.hookimpl(wrapper=True, optionalhook=True)
def pytest_xdist_auto_num_workers():
    """The tests spend about a third of their time waiting, so two workers share a core."""
    return 2 * (yield)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """The garbage collector would otherwise scan all that is imported, again and again."""
    with forking.loading_code():
        return (yield)


def pytest_collection_modifyitems(config, items):
    def needs_a_server(item):
        fixtures = {"children", "db", "transactional_db"}.intersection(item.fixturenames)
        return bool(fixtures or item.get_closest_marker("django_db"))

    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if needs_a_server(item)])
        items[:] = [item for item in items if not needs_a_server(item)]
    # The longest tests go first, so that no worker ends long after the others.
    items.sort(key=lambda item: not item.get_closest_marker("e2e"))


def new_folder(purpose):
    folder = Path(tempfile.mkdtemp(prefix=f"{purpose}-", dir=ROOT))
    folder.chmod(0o711)
    return folder


@pytest.fixture(scope="session")
def _guard_reports():
    reports = []
    network_guard.install(reports.append)
    return reports


@pytest.fixture(autouse=True)
def network_calls_in_transactions(_guard_reports):
    """Fails the test if Tailboard made one, in this process or in an instance's."""
    yield _guard_reports
    found = list(_guard_reports)
    _guard_reports.clear()
    if GUARD_REPORTS.exists():
        found += GUARD_REPORTS.read_text().split("\0")
        GUARD_REPORTS.unlink()
    if found:
        pytest.fail(f"Tailboard used the network: {found[0]}", pytrace=False)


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
        made.append(Sshd(children, new_folder("sshd"), extra_config))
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


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django takes for async code.
        patch.setitem(os.environ, "DJANGO_ALLOW_ASYNC_UNSAFE", "1")
        yield browser.launch(playwright)


@pytest.fixture
def make_page(chromium):
    """Takes the options of Playwright's `new_context`, such as `viewport` and `color_scheme`."""
    made = []

    def make(**options):
        made.append(browser.open_page(chromium, **options))
        return made[-1]

    yield make
    errors = [error for page in made for error in page.console_errors]
    for page in made:
        page.context.close()
    assert errors == []


@pytest.fixture
def page(make_page):
    return make_page()
