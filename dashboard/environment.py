"""Where this process finds its data folder, servers and secret. Reading it changes nothing."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import platformdirs

from dashboard.local.folder import DataFolder, read_text
from runs.errors import TailboardError

DEFAULT_PORT = 8765
# Together they stay under Postgres's usual limit of 100, with room for more workers.
_POOL_SIZES = {"follow": 12, "backfill": 2, "beat": 1}


@dataclass(frozen=True, slots=True)
class Environment:
    data: Path
    database_url: str
    redis_url: str
    secret: str
    public_url: str
    email_url: str
    ping_url: str
    embeds_postgres: bool
    embeds_redis: bool
    # web, follow, backfill, default or beat; empty in a command.
    service: str

    @property
    def folder(self) -> DataFolder:
        return DataFolder(self.data)

    @property
    def pool_size(self) -> int:
        """The most database connections that this process may hold."""
        return _POOL_SIZES.get(self.service, 12)

    def check(self) -> None:
        """Refuse settings that cannot work, by name."""
        _check_url("DATABASE_URL", self.database_url, "postgres", "postgresql")
        _check_url("REDIS_URL", self.redis_url, "redis", "rediss", "redis+socket")
        _check_url("PUBLIC_URL", self.public_url, "https", "http")
        if self.ping_url:
            _check_url("PING_URL", self.ping_url, "https", "http")
        if not self.embeds_postgres and not self.secret:
            raise TailboardError(
                "An external database needs TAILBOARD_SECRET_KEY: set it to a long random value, "
                "such as the output of `openssl rand -hex 32`, and keep it."
            )


def read() -> Environment:
    data = _setting("DATA") or platformdirs.user_data_dir("tailboard")
    folder = DataFolder(Path(os.path.realpath(Path(data).expanduser())))
    public_url = _setting("PUBLIC_URL") or read_text(folder.address)
    return Environment(
        data=folder.path,
        database_url=_setting("DATABASE_URL") or embedded_database_url(folder),
        redis_url=_setting("REDIS_URL") or embedded_redis_url(folder),
        secret=_setting("SECRET_KEY") or read_text(folder.secret),
        public_url=(public_url or f"http://127.0.0.1:{DEFAULT_PORT}").rstrip("/"),
        email_url=_setting("EMAIL_URL"),
        ping_url=_setting("PING_URL"),
        embeds_postgres=not _setting("DATABASE_URL"),
        embeds_redis=not _setting("REDIS_URL"),
        service=_setting("SERVICE"),
    )


def embedded_database_url(folder: DataFolder, database: str = "tailboard") -> str:
    password = read_text(folder.postgres_password)
    # The port only names the socket. Giving it keeps the user's PGPORT from applying.
    return f"postgres://tailboard:{password}@:5432/{database}?host={folder.sockets('postgres')}"


def embedded_redis_url(folder: DataFolder) -> str:
    return f"redis+socket://{folder.sockets('redis') / 'redis.sock'}"


def _setting(name: str) -> str:
    return os.environ.get(f"TAILBOARD_{name}", "").strip()


def _check_url(name: str, url: str, *schemes: str) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in schemes and parts.port != 0
    except ValueError:
        valid = False
    if not valid:
        # The URL is not repeated, as it can hold a password.
        raise TailboardError(f"TAILBOARD_{name} is not a valid {schemes[0]}:// URL.")
