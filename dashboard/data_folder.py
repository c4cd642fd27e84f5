"""The data folder: its layout, its private files, and the locks that processes hold on it."""

import fcntl
import hashlib
import os
import re
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from runs.errors import TailboardError
from tailboard.local_instance import InstanceFiles, read_text, try_lock

# Raise this when an older Tailboard could misread the folder, the database or a backup.
FORMAT_VERSION = 1

# A socket's path holds about 100 bytes, and must pass unharmed through URLs and server options.
_SOCKET_FOLDER = re.compile(r"[\w./-]{1,80}", re.ASCII)


@dataclass(frozen=True, slots=True)
class DataFolder(InstanceFiles):
    @property
    def postgres(self) -> Path:
        return self.path / "postgres"

    @property
    def postgres_password(self) -> Path:
        return self.path / "postgres.password"

    @property
    def secret(self) -> Path:
        return self.path / "secret.key"

    @property
    def new_secret(self) -> Path:
        """Holds the key of a rotation until that key is in use."""
        return self.path / "secret.key.new"

    @property
    def ready_lock(self) -> Path:
        """Held by `up` once the database is migrated."""
        return self.path / "ready.lock"

    @property
    def servers_lock(self) -> Path:
        """Held by the process that runs the embedded servers: `up`, or a command without it."""
        return self.path / "servers.lock"

    @property
    def children(self) -> Path:
        return self.path / "children"

    @property
    def logs(self) -> Path:
        return self.path / "logs"

    def sockets(self, server: str) -> Path:
        """Where `server` listens: in this folder, or a short one that is named after it."""
        inside = self.path / f"{server}.run"
        if _SOCKET_FOLDER.fullmatch(str(inside)):
            return inside
        name = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:16]
        # Not TMPDIR: every process must arrive at the same place, whatever its environment.
        return Path("/tmp") / f"tailboard-{name}-{server}"

    def create(self) -> None:
        """Make the folder if it is missing, and refuse one that a newer version wrote."""
        try:
            # Under root, Postgres runs as another user, who must pass through.
            self.path.mkdir(0o711 if os.geteuid() == 0 else 0o700, parents=True, exist_ok=True)
            recorded = self.path / "format"
            if version := read_text(recorded):
                check_format(version, f"The data folder {self.path}")
            if version != str(FORMAT_VERSION):
                write_private(recorded, str(FORMAT_VERSION))
            self.logs.mkdir(0o700, exist_ok=True)
        except OSError as error:
            raise TailboardError(
                f"Cannot use {self.path} as the data folder ({error.strerror}): "
                "set TAILBOARD_DATA to a folder that you can write."
            ) from error


@contextmanager
def naming_system_errors() -> Iterator[None]:
    """Turn an OSError, such as a full disk, into an error that names the file and the cause."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        subject = error.filename or "The data folder"
        raise TailboardError(f"{subject}: {error.strerror or error}.") from error


def check_format(version: str, subject: str) -> None:
    if not version.isdecimal() or int(version) > FORMAT_VERSION:
        raise TailboardError(
            f"{subject} has format {version[:20]}, and this Tailboard reads up to format "
            f"{FORMAT_VERSION}: upgrade Tailboard."
        )


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read, whole or not at all."""
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    descriptor = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
    with os.fdopen(descriptor, "w") as file:
        file.write(text + "\n")
        file.flush()
        os.fsync(descriptor)
    partial.replace(path)
    # Without this, a power cut could lose the file's name.
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def ensure_secret(path: Path) -> None:
    if not read_text(path):
        write_private(path, secrets.token_urlsafe(48))


def make_private_folder(path: Path, owner: int) -> None:
    """Leave at `path` a real folder that only `owner` can enter."""
    path.mkdir(0o700, exist_ok=True)
    found = path.lstat()
    if not stat.S_ISDIR(found.st_mode) or found.st_uid not in (owner, os.geteuid()):
        raise TailboardError(f"{path} is a link or belongs to another user: remove it.")
    path.chmod(0o700)
    if found.st_uid != owner:
        os.chown(path, owner, -1)


@contextmanager
def hold_lock(path: Path, wait_seconds: float = 0) -> Iterator[bool]:
    """Yield whether the lock was taken."""
    deadline = time.monotonic() + wait_seconds
    with path.open("a") as file:
        while not (taken := try_lock(file.fileno(), fcntl.LOCK_EX)) and time.monotonic() < deadline:
            time.sleep(0.05)
        yield taken
