"""Store a small database made by this version, which every later version must open whole.

Usage: python -m tests.stored.make

Run it once for each release. Never replace the files of a version that has been released.
"""

import json
import tempfile
from importlib.metadata import version
from pathlib import Path

from dashboard.local.supervisor import Children
from tests import bootstrap
from tests.stack.instance import Instance
from tests.stored import contents

STORED = Path(__file__).resolve().parent


def main():
    backup = STORED / f"{version('tailboard')}.backup"
    with Children(bootstrap.ROOT / "children") as children:
        instance = Instance(children, bootstrap.ROOT, data=bootstrap.ROOT / "stored").start()
        with tempfile.TemporaryDirectory(prefix="tailboard-stored-") as folder:
            contents.fill(instance, Path(folder))
        instance.cli("backup", backup)
        backup.with_suffix(".json").write_text(json.dumps(contents.read(instance), indent=1) + "\n")
        instance.stop()
    print(f"Wrote {backup} and its .json")


if __name__ == "__main__":
    main()
