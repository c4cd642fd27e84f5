"""A backup file: a zip of a manifest, the secret key, and each table in COPY's binary format.

That format is the same in every major version of Postgres, which pg_dump's output is not.
"""

import json
import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, BadZipFile, ZipFile

from dashboard.data_folder import FORMAT_VERSION, check_format
from runs.errors import TailboardError

_MANIFEST = "manifest.json"
_SECRET = "secret.key"
# What zipfile and json raise, depending on where the damage lies.
_DAMAGE = (BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError, RuntimeError, OSError)


@dataclass(frozen=True, slots=True)
class Manifest:
    # Each is an app and a migration's name. The tables are as these left them.
    migrations: list[list[str]]
    # Each table's columns, in the order of its data.
    tables: dict[str, list[str]]
    # By table: the last id that it gave out, so that a deleted row's id is not used again.
    last_ids: dict[str, int]
    format: int = FORMAT_VERSION


@dataclass(frozen=True, slots=True)
class Archive:
    manifest: Manifest
    secret: str
    zip: ZipFile

    def read_table(self, table: str) -> IO[bytes]:
        return self.zip.open(f"tables/{table}")

    def write_table(self, table: str) -> IO[bytes]:
        return self.zip.open(f"tables/{table}", "w", force_zip64=True)


@contextmanager
def writing(path: Path, manifest: Manifest, secret: str) -> Iterator[Archive]:
    """The file appears whole or not at all, so a failed backup never replaces a good one."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with os.fdopen(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            with ZipFile(file, "w", ZIP_DEFLATED, compresslevel=1) as zipped:
                zipped.writestr(_MANIFEST, json.dumps(asdict(manifest), indent=1))
                zipped.writestr(_SECRET, secret)
                yield Archive(manifest, secret, zipped)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise TailboardError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        if os.path.lexists(partial):
            partial.unlink()


@contextmanager
def reading(path: Path) -> Iterator[Archive]:
    """Checks every byte first, so that a damaged file is refused before anything is changed."""
    try:
        if path.is_fifo():
            raise TailboardError(f"{path} is a pipe. Save the backup to a file, and restore that.")
        file = path.open("rb")
    except OSError as error:
        raise TailboardError(f"Cannot read {path}: {error.strerror}.") from error
    with file:
        try:
            archive = _checked(ZipFile(file), path)
        except _DAMAGE as error:
            raise TailboardError(f"{path} is not a Tailboard backup, or is damaged.") from error
        yield archive


def _checked(zipped: ZipFile, path: Path) -> Archive:
    fields = json.loads(zipped.read(_MANIFEST))
    check_format(str(fields["format"]), f"The backup {path}")
    archive = Archive(Manifest(**fields), zipped.read(_SECRET).decode(), zipped)
    for table in archive.manifest.tables:
        with archive.read_table(table) as data:
            while data.read(2**20):
                pass
    return archive
