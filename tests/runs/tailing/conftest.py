import pytest

from tests.support.polling import Followed


@pytest.fixture
def followed(db, tmp_path, settings):
    settings.RUN_WATCHERS = ["runs.tailing.log_watcher.LogWatcher"]
    return Followed(tmp_path / "metrics.log")
