#!/usr/bin/env python
"""Django's usual commands, on the same data as `tailboard up`."""

import os
import sys
from contextlib import nullcontext

from django.core.management import execute_from_command_line

from dashboard.local.access import servers
from runs.errors import TailboardError

_WITHOUT_DATABASE = {"check", "makemigrations", "collectstatic", "help", "--help", "version"}


def main() -> None:
    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "dashboard.settings")
    command = sys.argv[1] if sys.argv[1:] else "help"
    try:
        with nullcontext() if command in _WITHOUT_DATABASE else servers():
            execute_from_command_line(sys.argv)
    except TailboardError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
