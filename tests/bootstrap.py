"""Loaded before Django, to give the tests their servers."""

import os

os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
