"""Where this process finds its data folder, servers and secret. Reading it changes nothing."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

from dashboard.data_folder import DataFolder
from runs.errors import TailboardError
from tailboard.local_instance import data_path, read_text

DEFAULT_PORT = 8765
# Together, the pools stay under Postgres's usual limit of 100, with room for more workers.
_POOL_SIZES = {"follow": 12, "backfill": 2, "beat": 1}
_CERTIFICATE_CHECKS = ("required", "optional", "none")
OLDEST_POSTGRES_MAJOR = 14


@dataclass(frozen=True, slots=True)
class Environment:
    data: Path
    database_url: str
    redis_url: str
    secret: str
    public_url: str
    email_url: str
    ping_url: str
    # By provider: the address of its API, or nothing if it is switched off.
    provider_urls: dict[str, str]
    embeds_postgres: bool
    embeds_redis: bool
    # The secret comes from the environment, and not from the data folder.
    secret_is_setting: bool
    # This is web, follow, backfill, default or beat in a service, and empty in a command.
    service: str

    @property
    def folder(self) -> DataFolder:
        return DataFolder(self.data)

    @property
    def pool_size(self) -> int:
        """The most database connections that this process may hold."""
        return _POOL_SIZES.get(self.service, 12)

    def check(self) -> None:
        """Refuse a setting that cannot work, with an error that names it."""
        _check_url("DATABASE_URL", self.database_url, "postgres", "postgresql")
        _check_url("REDIS_URL", self.redis_url, "redis", "rediss", "redis+socket")
        if _options(self.redis_url).get("ssl_cert_reqs", "required") not in _CERTIFICATE_CHECKS:
            raise TailboardError(
                "ssl_cert_reqs in TAILBOARD_REDIS_URL must be required, optional or none."
            )
        _check_url("PUBLIC_URL", self.public_url, "https", "http")
        if self.ping_url:
            _check_url("PING_URL", self.ping_url, "https", "http")
        for provider, url in self.provider_urls.items():
            if url:
                _check_url(f"{provider.upper()}_URL", url, "https", "http")
        if not self.embeds_postgres and not self.secret:
            raise TailboardError(
                "An external database needs TAILBOARD_SECRET_KEY: set it to a long random value, "
                "such as the output of `openssl rand -hex 32`, and keep it."
            )


def read() -> Environment:
    folder = DataFolder(data_path())
    public_url = _setting("PUBLIC_URL") or read_text(folder.address)
    return Environment(
        data=folder.path,
        database_url=_setting("DATABASE_URL") or embedded_database_url(folder),
        redis_url=_with_tls_options(_setting("REDIS_URL")) or embedded_redis_url(folder),
        secret=_setting("SECRET_KEY") or read_text(folder.secret),
        public_url=(public_url or f"http://127.0.0.1:{DEFAULT_PORT}").rstrip("/"),
        email_url=_setting("EMAIL_URL"),
        ping_url=_setting("PING_URL"),
        provider_urls={
            "runpod": _provider_url(_setting("RUNPOD_URL") or "https://api.runpod.io"),
            "vast": _provider_url(_setting("VAST_URL") or "https://console.vast.ai"),
        },
        embeds_postgres=not _setting("DATABASE_URL"),
        embeds_redis=not _setting("REDIS_URL"),
        secret_is_setting=bool(_setting("SECRET_KEY")),
        service=_setting("SERVICE"),
    )


def embedded_database_url(folder: DataFolder, database: str = "tailboard") -> str:
    password = read_text(folder.postgres_password)
    # The port only names the socket. Giving it keeps the user's PGPORT from applying.
    return f"postgres://tailboard:{password}@:5432/{database}?host={folder.sockets('postgres')}"


def embedded_redis_url(folder: DataFolder) -> str:
    return f"redis+socket://{folder.sockets('redis') / 'redis.sock'}"


def _with_tls_options(redis_url: str) -> str:
    """Spell the options of a `rediss://` URL so that Celery and redis-py read them alike.

    Celery checks no certificate unless the URL asks for it, and redis-py refuses the spelling
    `CERT_REQUIRED` that Celery's manual gives.
    """
    if not redis_url.lower().startswith("rediss://"):
        return redis_url
    options = _options(redis_url)
    options["ssl_cert_reqs"] = (
        options.get("ssl_cert_reqs", "required").lower().removeprefix("cert_")
    )
    if options.get("ssl_check_hostname", "").lower() in ("0", "f", "n", "no", "off"):
        options["ssl_check_hostname"] = "false"
    return f"{redis_url.partition('?')[0]}?{urlencode(options)}"


def _provider_url(setting: str) -> str:
    return "" if setting.lower() == "off" else setting


def _options(url: str) -> dict[str, str]:
    return dict(parse_qsl(url.partition("?")[2]))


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
