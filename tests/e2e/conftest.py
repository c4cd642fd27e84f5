"""Runs on the shared instance, and a signed-in page to look at them with."""

import pytest

from tests.e2e.browsing import append
from tests.stack.wait import until

_SESSIONS = {}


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
