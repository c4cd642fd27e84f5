"""Store a backup that holds every kind of row and stored value, and the API's replies about it.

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


def main():
    django.setup()
    from tests.stored.json_fields import reading, scenario

    backup = Path(__file__).resolve().with_name(f"{version('tailboard')}.backup")
    # A run that is cut short must not leave a backup that its other files do not match.
    draft = bootstrap.ROOT / backup.name
    with Children(bootstrap.ROOT / "children") as children:
        with tempfile.TemporaryDirectory(prefix="tailboard-stored-") as folder:
            credentials = scenario.record(children, Path(folder), draft)
        children.start(redis.program(bootstrap.FOLDER)).wait_until_ready()
        children.start(postgres.program(bootstrap.FOLDER)).wait_until_ready()
        with reading.restored(draft):
            replies = reading.replies(reading.owner_client(), reading.routes())
    lines = ",\n".join(f"{json.dumps(path)}: {json.dumps(each)}" for path, each in replies.items())
    backup.write_bytes(draft.read_bytes())
    backup.with_suffix(".json").write_text(f"{{\n{lines}\n}}\n")
    backup.with_suffix(".credentials.json").write_text(json.dumps(credentials, indent=1) + "\n")
    print(f"Wrote {backup} and its two .json files")


if __name__ == "__main__":
    main()
