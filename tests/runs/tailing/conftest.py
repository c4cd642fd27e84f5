import pytest

from tests.followed import Followed


@pytest.fixture
def followed(db, tmp_path, settings):
    settings.RUN_WATCHERS = ["runs.tailing.watcher.LogWatcher"]
    return Followed(tmp_path / "metrics.log")
