"""What the editor must know of a Python or gin file, beyond the position of each value."""

from dataclasses import dataclass, field

from configsync.formats.splices import Span
from configsync.formats.tree import Node


@dataclass(frozen=True, slots=True)
class Appending:
    """How to give a table another key by a statement of its own."""

    # The statement that the new one follows.
    after: Span
    # The table's name in the code, such as `config.model`. Empty for a module or a class.
    owner: str
    # Whether its keys are written as in `config["lr"]`, and not as in `config.lr`.
    by_subscript: bool = False


@dataclass(slots=True, eq=False, repr=False)
class PythonNode(Node):
    # A collection's brackets. In `ConfigDict(dict(a=1))` they are the inner pair.
    brackets: Span | None = None
    # Whether the brackets hold `name=value` pairs.
    is_call: bool = False
    # Where it stands in its parent's brackets, with its name and any parentheses around it.
    item: Span | None = None
    # The statements that give it its value, where it does not stand in brackets.
    statements: list[Span] = field(default_factory=list)
    appending: Appending | None = None
    # It cannot be taken out alone, as in `a, b = 1, 2`.
    shares_statement: bool = False
    # It is a whole statement, and not a value that another could replace.
    is_statement: bool = False
    # How often each name that stands for code has been given in this table, where more than once.
    repeats: dict[str, int] = field(default_factory=dict)


def python_node(node: Node) -> PythonNode:
    assert isinstance(node, PythonNode)
    return node
