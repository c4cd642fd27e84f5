"""Running instances, runs on the shared one, and a signed-in page to look at them with."""

import os
import shutil
import subprocess
import sys

import pytest
from filelock import FileLock

from tests.conftest import GUARD_ENV, new_folder
from tests.e2e.browsing import append
from tests.stack.instance import Instance
from tests.stack.smtp import Smtp
from tests.stack.wait import until

_SESSIONS = {}
_MIGRATE = "from dashboard.local.bootstrap import database\nwith database(): pass"


@pytest.fixture(scope="session")
def _migrated_data(tmp_path_factory, worker_id):
    """A data folder that is made once for all workers, since a first start takes seconds."""
    own = tmp_path_factory.getbasetemp()
    data = (own if worker_id == "master" else own.parent) / "migrated"
    with FileLock(data.with_suffix(".lock")):
        if not data.exists():
            env = os.environ | {"TAILBOARD_DATA": str(own / "migrating")}
            subprocess.run([sys.executable, "-c", _MIGRATE], env=env, check=True)
            (own / "migrating").rename(data)
    return data


# Left running, it would poll its runs through all the other tests.
@pytest.fixture(scope="package")
def _shared_instance(children, _migrated_data):
    mail = Smtp()
    shared = Instance(children, new_folder("instance"), mail, GUARD_ENV)
    shutil.copytree(_migrated_data, shared.data)
    yield shared.start()
    shared.stop()
    mail.stop()


@pytest.fixture
def instance(_shared_instance):
    """A running instance that all tests share: give runs and hosts names of their own."""
    already_printed = len(_shared_instance.output)
    yield _shared_instance
    print(_shared_instance.output[already_printed:])


@pytest.fixture
def make_instance(children, make_smtp, _migrated_data):
    """An instance for one test to damage. With `data`, or without `start`, it has no data yet."""
    made = []

    def make(*, start=True, mail=True, env=None, data=None):
        smtp = make_smtp() if mail else None
        env = GUARD_ENV | (env or {})
        made.append(Instance(children, new_folder("instance"), smtp, env, data))
        if start and not data:
            shutil.copytree(_migrated_data, made[-1].data)
        return made[-1].start() if start else made[-1]

    yield make
    for one in made:
        if one.stop() is not None:
            print(one.output)


@pytest.fixture
def browse(instance, make_page):
    """Opens a path as an admin. It takes the options of `make_page`."""

    def open_at(path, **options):
        page = make_page(base_url=instance.url, **options)
        if instance.url not in _SESSIONS:
            page.goto(instance.sign_in_link("admin"))
            _SESSIONS[instance.url] = page.context.cookies()
        page.context.add_cookies(_SESSIONS[instance.url])
        page.goto(path)
        return page

    return open_at


@pytest.fixture
def watch(instance, tmp_path):
    """Watches a log of these rows, waits until they are stored, and returns the log's path."""

    def start(name, rows, **options):
        log = tmp_path / f"{name}.jsonl"
        append(log, rows)
        new = {"name": name, "host": "local", "logs": [str(log)]}
        new |= {key: v if isinstance(v, list) else str(v) for key, v in options.items()}
        instance.api.post("/runs", json=new).raise_for_status()
        until(lambda: instance.api.get(f"/runs/{name}").json()["rows"] == len(rows))
        return log

    return start
