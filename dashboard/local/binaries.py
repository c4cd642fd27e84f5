"""Finds the servers' programs. One that is not installed is fetched once from conda-forge."""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import platformdirs
from filelock import FileLock

from dashboard.environment import OLDEST_POSTGRES_MAJOR
from runs.errors import TailboardError

FETCHED_POSTGRES_MAJOR = 18

# Distributions keep the server off the PATH.
_POSTGRES_FOLDERS = [
    "usr/lib/postgresql/*/bin",
    "usr/pgsql-*/bin",
    "opt/homebrew/opt/postgresql*/bin",
    "usr/local/opt/postgresql*/bin",
]


def postgres_folder(major: int | None) -> Path:
    """The folder of `postgres` and `initdb`, of version `major` where the data demands one."""
    for folder in _installed_postgres_folders():
        found = _postgres_major(folder)
        if found == major or (major is None and found >= OLDEST_POSTGRES_MAJOR):
            return folder
    major = major or FETCHED_POSTGRES_MAJOR
    remedy = f"install Postgres {major}, or set TAILBOARD_DATABASE_URL"
    return fetch(f"postgresql {major}.*", f"postgresql-{major}", remedy) / "bin"


def redis_server() -> Path:
    if installed := shutil.which("valkey-server") or shutil.which("redis-server"):
        return Path(installed)
    remedy = "install Valkey or Redis, or set TAILBOARD_REDIS_URL"
    return fetch("valkey-server", "valkey", remedy) / "bin" / "valkey-server"


def openssh(program: str) -> Path:
    search = os.pathsep.join([*os.get_exec_path(), "/usr/sbin", "/usr/local/sbin"])
    if installed := shutil.which(program, path=search):
        return Path(installed).absolute()
    return fetch("openssh", "openssh", "install the OpenSSH server") / "bin" / program


def nss_wrapper() -> Path:
    """A library that gives one process a list of accounts of its own."""
    remedy = "install the OpenSSH server, which adds the `sshd` account"
    return fetch("nss_wrapper", "nss_wrapper", remedy) / "lib" / "libnss_wrapper.so"


def _installed_postgres_folders() -> Iterator[Path]:
    if on_path := shutil.which("postgres"):
        yield Path(on_path).resolve().parent
    for pattern in _POSTGRES_FOLDERS:
        yield from sorted(Path("/").glob(pattern), reverse=True)


def _postgres_major(folder: Path) -> int:
    """The server's major version, or 0 where the folder holds no working server."""
    try:
        answer = subprocess.run([folder / "postgres", "--version"], capture_output=True)
    except OSError:
        return 0
    version = re.search(rb"\) (\d+)", answer.stdout)
    return int(version[1]) if version and (folder / "initdb").exists() else 0


def fetch(spec: str, name: str, remedy: str) -> Path:
    """The folder, in the user's cache, that holds conda-forge's package `spec`."""
    cache = platformdirs.user_cache_path("tailboard")
    prefix = cache / name
    complete = prefix / ".complete"
    if complete.exists():
        return prefix
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with FileLock(cache / "fetch.lock"):
            if not complete.exists():
                print(f"Fetching {name} from conda-forge into {cache}", file=sys.stderr)
                shutil.rmtree(prefix, ignore_errors=True)
                asyncio.run(_install(spec, prefix, cache / "packages"))
                complete.touch()
    except Exception as error:  # rattler's errors share no base class.
        cause = str(error).partition("\n")[0]
        raise TailboardError(f"Could not fetch {name} ({cause}): {remedy}.") from error
    return prefix


async def _install(spec: str, prefix: Path, packages: Path) -> None:
    import rattler

    gateway = rattler.Gateway(cache_dir=packages / "index")
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], [spec], gateway, virtual_packages=machine)
    await rattler.install(
        records,
        prefix,
        cache_dir=packages,
        execute_link_scripts=False,
        show_progress=sys.stderr.isatty(),
    )
