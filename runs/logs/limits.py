"""What a log may hold. Beyond a limit, that line or name alone is refused."""

from runs.errors import TailboardError

MIB = 1 << 20

LINE_BYTES = 16 * MIB
DOCUMENT_BYTES = 64 * MIB
METRICS = 10_000
# The cells, pairs or objects of one line, and the keys of one object.
COLUMNS = 5 * METRICS
NESTING = 32
NAME_CHARACTERS = 512
# From here on, a float64 no longer holds every whole number.
STEP = 2.0**53
PATTERN_SECONDS = 0.25


class Unreadable(TailboardError):
    """The file as a whole cannot be read as a log."""


class TooSlow(Unreadable):
    """The line pattern takes too long on this file."""
