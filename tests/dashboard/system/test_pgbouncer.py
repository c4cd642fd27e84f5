"""A real PgBouncer in transaction mode, which hands one server connection to many clients."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from dashboard.environment import embedded_redis_url
from dashboard.local import ports
from dashboard.local.supervisor import Program
from tests.bootstrap import FOLDER, ROOT
from tests.stack import external
from tests.stack.instance import TAILBOARD

CONFIG = """
[databases]
* = host={host} port={port}
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {listen_port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = {folder}/users
pool_mode = transaction
default_pool_size = 2
"""


@pytest.fixture
def urls(servers, children):
    """An empty database's own URL, and its URL through PgBouncer."""
    program = shutil.which("pgbouncer", path=os.pathsep.join([*os.get_exec_path(), "/usr/sbin"]))
    if not program:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pgbouncer is not installed")
    direct, port = external.new_database(), ports.free_port()
    server, folder = conninfo_to_dict(direct), Path(tempfile.mkdtemp(dir=ROOT))
    (folder / "ini").write_text(CONFIG.format(**server, listen_port=port, folder=folder))
    (folder / "users").write_text('"{user}" "{password}"\n'.format(**server))
    # Under root, it runs as the same user as Postgres does.
    account = os.geteuid() or pwd.getpwnam("nobody").pw_uid
    for path in [folder, *folder.iterdir()]:
        os.chown(path, account, -1)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    child = children.start(
        Program(
            "PgBouncer",
            [program, folder / "ini"],
            log=folder / "log",
            is_ready=listens,
            popen_options={"user": account},
        )
    )
    child.wait_until_ready()
    yield direct, "postgres://{user}:{password}@127.0.0.1:{0}/{dbname}".format(port, **server)
    child.stop()


def test_machines_that_start_together_migrate_once_and_leave_no_lock(urls, tmp_path):
    direct, pooled = urls

    def migrate(machine):
        variables = os.environ | {
            "TAILBOARD_DATA": str(tmp_path / machine),
            "TAILBOARD_DATABASE_URL": pooled,
            "TAILBOARD_REDIS_URL": embedded_redis_url(FOLDER),
            "TAILBOARD_SECRET_KEY": "a key",
        }
        command = [TAILBOARD, "service", "migrate"]
        return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=300)

    with ThreadPoolExecutor() as pool:
        finished = list(pool.map(migrate, ["first", "second"]))

    assert [done.stderr for done in finished if done.returncode] == []
    with psycopg.connect(direct) as database:
        locks = """
            SELECT FROM pg_locks JOIN pg_database ON database = pg_database.oid
            WHERE locktype = 'advisory' AND datname = current_database()
        """
        assert database.execute(locks).rowcount == 0
        assert database.execute("SELECT FROM dashboard_installation").rowcount == 1
