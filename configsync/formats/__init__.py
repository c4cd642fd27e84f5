"""Config files as keyed values with their positions, and edits that keep every other byte."""

from configsync.formats.document import Document, check_filename, parse
from configsync.formats.editing import Edit, edit
from configsync.formats.errors import MAX_BYTES, InvalidConfig, Refused
from configsync.formats.keys import Item, Path, key_of
from configsync.formats.literals import parse_value
from configsync.formats.values import Format, Value, value_of

__all__ = [
    "MAX_BYTES",
    "Document",
    "Edit",
    "Format",
    "InvalidConfig",
    "Item",
    "Path",
    "Refused",
    "Value",
    "check_filename",
    "edit",
    "key_of",
    "parse",
    "parse_value",
    "value_of",
]
