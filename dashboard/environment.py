"""Where this process finds its data folder, servers and secret."""

import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs


@dataclass(frozen=True, slots=True)
class Environment:
    data: Path
    database_url: str
    redis_url: str
    secret: str
    public_url: str
    email_url: str


def read() -> Environment:
    return Environment(
        data=Path(os.environ.get("TAILBOARD_DATA") or platformdirs.user_data_dir("tailboard")),
        database_url=os.environ.get("TAILBOARD_DATABASE_URL", "postgres:///tailboard"),
        redis_url=os.environ.get("TAILBOARD_REDIS_URL", ""),
        secret=os.environ.get("TAILBOARD_SECRET_KEY", ""),
        public_url=os.environ.get("TAILBOARD_PUBLIC_URL", "http://127.0.0.1:8765").rstrip("/"),
        email_url=os.environ.get("TAILBOARD_EMAIL_URL", ""),
    )
