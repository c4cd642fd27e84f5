"""Finds the names that a Python config uses before it has defined them."""

import ast
import builtins
from collections.abc import Iterator

from configsync.formats.python.source import Source

# The line and the column.
Position = tuple[int, int]

_GIVEN = {*dir(builtins), "__file__"}


def undefined_names(text: str) -> set[str]:
    """It errs towards silence: scopes are not told apart, and `import *` may define anything."""
    tree = Source(text).tree
    defined: dict[str, Position] = {}
    for name, position in _definitions(tree):
        defined[name] = min(position, defined.get(name, position))
    if "*" in defined:
        return set()
    # A function runs once the whole module has been read.
    in_module = {
        name
        for statement in tree.body
        for name, _ in _definitions(statement)
        if not isinstance(statement, ast.FunctionDef) or name == statement.name
    }
    return {
        node.id
        for statement in tree.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name)
        and isinstance(node.ctx, ast.Load)
        and node.id not in _GIVEN
        and not (isinstance(statement, ast.FunctionDef) and node.id in in_module)
        and not (node.id in defined and defined[node.id] <= (node.lineno, node.col_offset))
    }


def _definitions(tree: ast.AST) -> Iterator[tuple[str, Position]]:
    for node in ast.walk(tree):
        match node:
            case ast.Assign(targets=targets):
                # Its value is worked out first.
                end = node.end_lineno or 0, node.end_col_offset or 0
                yield from ((name, end) for target in targets for name in _stored(target))
            case ast.comprehension(target=target):
                yield from ((name, (0, 0)) for name in _stored(target))
            case ast.For(target=target) | ast.AnnAssign(target=target) | ast.NamedExpr(target):
                yield from ((name, (node.lineno, 0)) for name in _stored(target))
            case ast.withitem(optional_vars=ast.expr() as target):
                yield from ((name, (target.lineno, 0)) for name in _stored(target))
            case ast.alias(name=name, asname=other):
                yield other or name.partition(".")[0], (node.lineno, 0)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name) | ast.arg(arg=name):
                yield name, (node.lineno, 0)


def _stored(target: ast.expr) -> Iterator[str]:
    for node in ast.walk(target):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            yield node.id
