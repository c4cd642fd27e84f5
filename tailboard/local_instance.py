"""The files in the data folder through which a client finds the Tailboard on this computer."""

import fcntl
import os
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from tailboard.errors import TailboardError


def data_path() -> Path:
    data = os.environ.get("TAILBOARD_DATA", "").strip() or platformdirs.user_data_dir("tailboard")
    return Path(os.path.realpath(Path(data).expanduser()))


@dataclass(frozen=True, slots=True)
class InstanceFiles:
    path: Path

    @property
    def address(self) -> Path:
        """Holds the URL at which the last `tailboard up` answered."""
        return self.path / "address"

    @property
    def owner_token(self) -> Path:
        return self.path / "owner.token"

    @property
    def instance_lock(self) -> Path:
        """Held by the process that serves `address`."""
        return self.path / "instance.lock"


def owner_connection() -> tuple[str, str]:
    """The running instance's URL, and its owner's token."""
    files = InstanceFiles(data_path())
    token = read_text(files.owner_token)
    # The token must not go to whatever took the port after Tailboard stopped.
    if not token or not is_locked(files.instance_lock):
        raise TailboardError(
            f"Tailboard is not running on {files.path}: start it with `tailboard up` in another "
            "terminal. To use one on another computer, set TAILBOARD_URL and TAILBOARD_TOKEN."
        )
    return read_text(files.address), token


def read_text(path: Path) -> str:
    """The file's text, or an empty string if it does not exist."""
    try:
        return path.read_text(errors="replace").strip()
    except (FileNotFoundError, NotADirectoryError):
        return ""
    except OSError as error:
        raise TailboardError(f"Cannot read {path}: {error.strerror}.") from error


def is_locked(path: Path) -> bool:
    try:
        with path.open() as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
    except (FileNotFoundError, NotADirectoryError):
        return False


def try_lock(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
