from types import SimpleNamespace

import pytest

from runs.providers import fetching
from tests.stack.providers import RunPod, Vast
from tests.support.ssh_home import home  # noqa: F401


@pytest.fixture
def pauses(monkeypatch):
    """The pauses between requests, which are noted and not waited for."""
    noted = []
    monkeypatch.setattr(fetching, "time", SimpleNamespace(sleep=noted.append))
    return noted


@pytest.fixture
def mocks(settings, pauses):
    with RunPod() as runpod, Vast() as vast:
        settings.PROVIDER_URLS = {"runpod": runpod.url, "vast": vast.url}
        yield {"runpod": runpod, "vast": vast}


@pytest.fixture
def runpod(mocks):
    return mocks["runpod"]
