"""Python runs this as each process of a test's instance starts. It installs the network guard."""

import os
import runpy
import sys
from pathlib import Path

if {"up", "web", "follow", "backfill", "default"} & set(sys.orig_argv):
    import django

    def report(text):
        with Path(os.environ["NETWORK_GUARD_REPORTS"]).open("a") as reports:
            reports.write(f"{text}\0")

    def setup(*arguments, original=django.setup, **options):
        django.setup = original
        original(*arguments, **options)
        runpy.run_path(str(Path(__file__).parents[2] / "network_guard.py"))["install"](report)

    django.setup = setup
