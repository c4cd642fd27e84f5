import uuid

import psycopg

from dashboard.data_folder import DataFolder
from dashboard.environment import embedded_database_url, embedded_redis_url
from dashboard.local import redis
from tests.bootstrap import FOLDER


def new_database():
    """The URL of an empty database on the test run's Postgres."""
    name = f"external_{uuid.uuid4().hex}"
    with psycopg.connect(embedded_database_url(FOLDER), autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    return embedded_database_url(FOLDER, name)


def new_redis(children, path):
    """A Redis that nothing restarts, and its URL."""
    folder = DataFolder(path)
    folder.create()
    server = children.start(redis.program(folder))
    server.wait_until_ready()
    return server, embedded_redis_url(folder)
