import pytest

from dashboard.local import binaries
from runs.errors import TailboardError


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A Postgres 77 on the PATH, an empty cache, and no way to fetch."""

    async def unreachable(*_):
        raise OSError("no route")

    (tmp_path / "initdb").touch()
    (tmp_path / "postgres").write_text("#!/bin/sh\necho 'postgres (PostgreSQL) 77.1'\n")
    (tmp_path / "postgres").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries.platformdirs, "user_cache_path", lambda _: tmp_path / "cache")
    monkeypatch.setattr(binaries, "_install", unreachable)
    return tmp_path


def test_an_installed_postgres_is_used_for_new_data_and_for_its_own_version(installed):
    assert binaries.postgres_folder(None) == binaries.postgres_folder(77) == installed


def test_without_the_right_version_or_a_network_it_says_what_to_install(installed):
    with pytest.raises(TailboardError, match=r"\(no route\): install Postgres 76, or set"):
        binaries.postgres_folder(76)
    with pytest.raises(TailboardError, match="install Valkey or Redis"):
        binaries.redis_server()
