#!/usr/bin/env python
"""Django's usual commands, on the same data as `tailboard up`."""

import sys

from dashboard.cli.server.server import run_django
from runs.errors import TailboardError

if __name__ == "__main__":
    try:
        run_django(sys.argv)
    except TailboardError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
