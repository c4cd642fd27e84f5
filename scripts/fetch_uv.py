"""Fetch the uv that uv.lock pins, with the standard library alone.

Usage: python scripts/fetch_uv.py TARGET
"""

import hashlib
import io
import os
import platform
import sys
import tomllib
import urllib.request
import zipfile
from pathlib import Path

LOCK = Path(__file__).resolve().parent.parent / "uv.lock"


def wheel_for_this_machine() -> dict[str, str]:
    packages = tomllib.loads(LOCK.read_text(encoding="utf-8"))["package"]
    wheels = next(package["wheels"] for package in packages if package["name"] == "uv")
    if sys.platform == "darwin":
        system = "macosx"
    else:
        system = "manylinux" if platform.libc_ver()[0] == "glibc" else "musllinux"
    for wheel in wheels if sys.platform in ("linux", "darwin") else []:
        if system in wheel["url"] and wheel["url"].endswith(f"_{platform.machine()}.whl"):
            return wheel
    sys.exit(f"Tailboard runs on Linux and macOS; uv has no build for {platform.platform()}.")


def fetch(target: Path) -> None:
    wheel = wheel_for_this_machine()
    print("Fetching uv, which installs the rest", file=sys.stderr)
    try:
        with urllib.request.urlopen(wheel["url"], timeout=120) as response:
            data = response.read()
    except OSError as error:
        sys.exit(f"Could not fetch uv: {error}.")
    if f"sha256:{hashlib.sha256(data).hexdigest()}" != wheel["hash"]:
        sys.exit("The uv that was fetched is not the one that uv.lock pins.")
    with zipfile.ZipFile(io.BytesIO(data)) as files:
        program = files.read(next(name for name in files.namelist() if name.endswith("scripts/uv")))
    target.parent.mkdir(exist_ok=True)
    partial = target.with_name(f"uv.{os.getpid()}")
    partial.write_bytes(program)
    partial.chmod(0o755)
    partial.replace(target)


if __name__ == "__main__":
    fetch(Path(sys.argv[1]))
