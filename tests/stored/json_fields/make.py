"""Store a backup in which every JSON field holds something, and the API's replies about it.

Usage: python -m tests.stored.json_fields.make

Run it once for each release. Never replace the files of a version that has been released.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

import django

from dashboard.local import postgres, redis
from dashboard.local.supervisor import Children
from tests import bootstrap
from tests.stack.instance import Instance
from tests.stored.json_fields import scenario


def main():
    backup = Path(__file__).resolve().with_name(f"{version('tailboard')}.backup")
    with Children(bootstrap.ROOT / "children") as children:
        instance = Instance(children, bootstrap.ROOT, data=bootstrap.ROOT / "stored").start()
        with tempfile.TemporaryDirectory(prefix="tailboard-stored-") as folder:
            with scenario.trainer(folder) as trainer:
                try:
                    scenario.fill(instance, Path(folder))
                    instance.cli("backup", backup)
                finally:
                    trainer.kill()
            instance.stop()
        children.start(redis.program(bootstrap.FOLDER)).wait_until_ready()
        children.start(postgres.program(bootstrap.FOLDER)).wait_until_ready()
        django.setup()
        from tests.stored.json_fields import reading

        with reading.restored(backup):
            replies = reading.replies(reading.owner_client())
    lines = ",\n".join(f"{json.dumps(path)}: {json.dumps(each)}" for path, each in replies.items())
    backup.with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
    print(f"Wrote {backup} and its .json")


if __name__ == "__main__":
    main()
