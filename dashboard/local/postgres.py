"""The embedded Postgres: on a private socket, and never as root."""

import os
import pwd
import shutil
import signal
import stat
import subprocess
from pathlib import Path
from typing import Any

import psutil
import psycopg

from dashboard.data_folder import DataFolder, make_private_folder
from dashboard.environment import embedded_database_url
from dashboard.local import binaries
from dashboard.local.reaper import is_alive
from dashboard.local.supervisor import Program
from runs.errors import TailboardError
from tailboard.local_instance import read_text

_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "max_connections": "120",
    "shared_buffers": "128MB",
    "max_wal_size": "512MB",
    "jit": "off",
    "max_logical_replication_workers": "0",
    "log_checkpoints": "off",
    # A failed statement can quote a user's values.
    "log_min_error_statement": "panic",
    "log_error_verbosity": "terse",
}
_THROWAWAY_SETTINGS = {"fsync": "off", "synchronous_commit": "off"}


def program(folder: DataFolder, *, durable: bool = True) -> Program:
    """The server for `folder`, whose cluster is made if it has none."""
    major = read_text(folder.postgres / "PG_VERSION")
    programs = binaries.postgres_folder(int(major) if major else None)
    sockets = folder.sockets("postgres")
    account = _account()
    prefix, options = _run_as(account, reaching=[folder.path, programs])
    if not major:
        _create_cluster(folder, [*prefix, programs / "initdb"], options, durable=durable)
    _change_owner(folder.postgres, account)
    settings = _SETTINGS | ({} if durable else _THROWAWAY_SETTINGS)
    flags = [f"--{name}={value}" for name, value in settings.items()]
    return Program(
        "Postgres",
        [*prefix, programs / "postgres", "-D", folder.postgres, "-k", sockets, *flags],
        log=folder.logs / "postgres.log",
        stop_signal=signal.SIGINT,
        is_ready=lambda: _create_database(folder),
        prepare=lambda: _prepare(folder, account),
        popen_options=options,
    )


def _account() -> int:
    return os.geteuid() or pwd.getpwnam("nobody").pw_uid


def _run_as(account: int, reaching: list[Path]) -> tuple[list[str], dict[str, Any]]:
    """The command prefix and `Popen` options that run a program as `account`."""
    # The user's PG* variables and locale are meant for other servers.
    options: dict[str, Any] = {"env": {"PATH": os.defpath, "LC_ALL": "C"}}
    if account == os.geteuid():
        return [], options
    group = pwd.getpwuid(account).pw_gid
    if all(map(_open_to_others, reaching)):
        return [], options | {"user": account, "group": group, "extra_groups": []}
    if not (setpriv := shutil.which("setpriv")):
        raise TailboardError(
            "Postgres cannot run as root, and no other user can reach its folder: "
            "install util-linux for `setpriv`, or run Tailboard as an ordinary user."
        )
    return [
        setpriv,
        f"--reuid={account}",
        f"--regid={group}",
        "--clear-groups",
        "--inh-caps=+dac_override",
        "--ambient-caps=+dac_override",
        # Or access(2), by which Postgres looks for its own programs, would ignore the capability.
        "--securebits=+no_setuid_fixup",
    ], options


def _open_to_others(folder: Path) -> bool:
    return all(part.stat().st_mode & stat.S_IXOTH for part in [folder, *folder.parents])


def _create_cluster(
    folder: DataFolder, initdb: list[str | Path], options: dict[str, Any], *, durable: bool
) -> None:
    # It is made in another folder and renamed, so that an interrupted start leaves no half of one.
    staging = folder.path / "postgres.new"
    shutil.rmtree(staging, ignore_errors=True)
    make_private_folder(staging, _account())
    password = staging / "password"
    shutil.copy(folder.postgres_password, password)
    os.chown(password, _account(), -1)
    flags = ["--username=tailboard", "--auth=scram-sha-256", "--encoding=UTF8", "--locale=C"]
    flags += [f"--pwfile={password}", f"--pgdata={staging / 'cluster'}"]
    flags += [] if durable else ["--no-sync"]
    done = subprocess.run([*initdb, *flags], capture_output=True, cwd="/", **options)
    if done.returncode:
        cause = " ".join(done.stderr.decode(errors="replace").split()[:40])
        raise TailboardError(f"Postgres could not make its files in {folder.path}: {cause}")
    (staging / "cluster").rename(folder.postgres)
    shutil.rmtree(staging)


def _change_owner(cluster: Path, account: int) -> None:
    """A folder that root copied or unpacked belongs to root, and Postgres would refuse it."""
    if os.geteuid() == 0 and cluster.stat().st_uid == 0:
        for path in [*cluster.rglob("*"), cluster]:
            os.lchown(path, account, -1)
    make_private_folder(cluster, account)


def _prepare(folder: DataFolder, account: int) -> None:
    sockets = folder.sockets("postgres")
    make_private_folder(sockets, account)
    for lock in (folder.postgres / "postmaster.pid", sockets / ".s.PGSQL.5432.lock"):
        if not _held_by_postgres(lock):
            lock.unlink(missing_ok=True)


def _held_by_postgres(lock: Path) -> bool:
    """Postgres trusts any process with the recorded id, even a zombie or an unrelated one."""
    try:
        process = psutil.Process(int(read_text(lock).partition("\n")[0]))
        return is_alive(process) and process.name() == "postgres"
    except (ValueError, psutil.Error):
        return False


def _create_database(folder: DataFolder) -> bool:
    """Make Tailboard's database if it is missing. False while the server does not answer."""
    try:
        with psycopg.connect(embedded_database_url(folder, "postgres"), autocommit=True) as server:
            if not server.execute("SELECT FROM pg_database WHERE datname = 'tailboard'").rowcount:
                server.execute("CREATE DATABASE tailboard")
    except psycopg.OperationalError as error:
        if "password" in str(error):
            raise TailboardError(
                f"Postgres refuses the password in {folder.postgres_password}: put the old file "
                "back, or restore a backup into a new data folder."
            ) from error
        return False
    return True
