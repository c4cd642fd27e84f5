import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dashboard.local.supervisor import Children


def new_folder(parent: Path | None = None) -> Path:
    folder = Path(tempfile.mkdtemp(prefix="tailboard-benchmark-", dir=parent))
    # Under root, Postgres runs as another user, who must pass through.
    folder.chmod(0o711)
    return folder


@contextmanager
def workspace() -> Iterator[tuple[Children, Path]]:
    """A benchmark's processes and its folder, all gone when it ends."""
    # Whatever instance the shell is set up for must be left alone.
    for name in [name for name in os.environ if name.startswith("TAILBOARD_")]:
        del os.environ[name]
    root = new_folder()
    with Children(root / "children", throwaway=[root]) as children:
        yield children, root
