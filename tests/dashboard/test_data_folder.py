import os
import stat

import pytest

from dashboard import environment
from dashboard.data_folder import FORMAT_VERSION, DataFolder, make_private_folder
from dashboard.local import bootstrap, servers
from runs.errors import TailboardError


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("TAILBOARD_DATA", str(tmp_path / "data"))
    return DataFolder(tmp_path / "data")


def test_reading_the_environment_creates_nothing(folder):
    assert environment.read().secret == ""
    assert not folder.path.exists()


def test_the_secret_is_made_once_and_only_its_owner_reads_it(folder):
    servers.prepare_folder()
    first = environment.read().secret
    servers.prepare_folder()

    assert environment.read().secret == first
    assert len(first) >= 43
    assert stat.S_IMODE(folder.secret.stat().st_mode) == 0o600


def test_a_lost_secret_is_not_replaced_by_a_new_one(folder):
    folder.postgres.mkdir(parents=True)

    with pytest.raises(TailboardError, match=r"secret\.key is missing"):
        servers.prepare_folder()
    assert not folder.secret.exists()


def test_a_folder_of_a_newer_format_is_refused_untouched(folder):
    folder.path.mkdir()
    (folder.path / "format").write_text(str(FORMAT_VERSION + 1))

    with pytest.raises(TailboardError, match="upgrade Tailboard"):
        servers.prepare_folder()
    assert [path.name for path in folder.path.iterdir()] == ["format"]


def test_a_file_in_place_of_the_folder_is_named(folder):
    folder.path.write_text("")

    with pytest.raises(TailboardError, match=r"Cannot use .* as the data folder"):
        servers.prepare_folder()


def test_a_file_that_cannot_be_used_is_named(folder):
    (folder.path / "secrets.lock").mkdir(parents=True)

    with pytest.raises(TailboardError, match=r"secrets\.lock: Is a directory"), bootstrap.servers():
        pass


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("DATABASE_URL", "postgres://db/tailboard", "needs TAILBOARD_SECRET_KEY"),
        ("DATABASE_URL", "mysql://user:hunter2@db/tailboard", "TAILBOARD_DATABASE_URL is not"),
        ("REDIS_URL", "redis://:hunter2@cache:port", "TAILBOARD_REDIS_URL is not"),
        ("PUBLIC_URL", "tailboard.example.org", "TAILBOARD_PUBLIC_URL is not"),
        ("PING_URL", "hunter2", "TAILBOARD_PING_URL is not"),
    ],
)
def test_a_setting_that_cannot_work_is_named_but_not_repeated(
    folder, monkeypatch, name, value, cause
):
    monkeypatch.setenv(f"TAILBOARD_{name}", value)

    with pytest.raises(TailboardError, match=cause) as refusal:
        servers.prepare_folder()
    assert "hunter2" not in str(refusal.value)


def test_a_socket_folder_is_made_private_and_may_not_be_a_link(tmp_path):
    (tmp_path / "open").mkdir(0o755)
    (tmp_path / "link").symlink_to(tmp_path / "open")

    make_private_folder(tmp_path / "open", os.geteuid())

    assert stat.S_IMODE((tmp_path / "open").stat().st_mode) == 0o700
    with pytest.raises(TailboardError, match="is a link"):
        make_private_folder(tmp_path / "link", os.geteuid())
