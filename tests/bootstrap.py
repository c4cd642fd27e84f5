"""Loaded before Django: gives this test run a data folder of its own, and so its servers' URLs.

The servers themselves start when a test first asks for the database.
"""

import atexit
import os
import shutil
import sys
import tempfile
from pathlib import Path

from dashboard.data_folder import DataFolder, ensure_secret

ROOT = Path(tempfile.mkdtemp(prefix="tailboard-test-")).resolve()
FOLDER = DataFolder(ROOT / "data")
atexit.register(shutil.rmtree, ROOT, ignore_errors=True)

# Under root, Postgres runs as another user, who must pass through.
ROOT.chmod(0o711)
FOLDER.create()
ensure_secret(FOLDER.secret)
ensure_secret(FOLDER.postgres_password)

# No test may reach the developer's own instance, mail server or SSH agent.
for name in [name for name in os.environ if name.startswith("TAILBOARD_")]:
    del os.environ[name]
os.environ.pop("SSH_AUTH_SOCK", None)
os.environ["TAILBOARD_DATA"] = str(FOLDER.path)
# Nor may one reach a real provider. Those that need one set the address of a mock.
os.environ["TAILBOARD_RUNPOD_URL"] = os.environ["TAILBOARD_VAST_URL"] = "off"
os.environ["DJANGO_SETTINGS_MODULE"] = "dashboard.settings"

# The tests start many processes, and each would otherwise compile every library again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
