"""Reads gin's bindings. A value is a Python literal, which may hold `@references` and `%macros`."""

import ast
from dataclasses import dataclass, field

import regex

from configsync.formats.errors import TOO_DEEP, Malformed
from configsync.formats.python.expressions import ExpressionReader, unused_name
from configsync.formats.python.nodes import PythonNode
from configsync.formats.python.source import Source, check_length
from configsync.formats.splices import Span
from configsync.formats.tree import Kind, Style, Tree, value_at
from configsync.formats.values import Format

SELECTOR = r"[^\W\d]\w*+(?:[./][^\W\d]\w*+)*+"

_SPACE = r"(?:[ \t\f]|\\(?:\r\n|\r|\n))*+"
_LINE_END = rf"{_SPACE}(?=[#\r\n]|\Z)"
_GAP = regex.compile(r"(?:\s++|#[^\r\n]*+)*+")
_STATEMENT = regex.compile(
    rf"(?P<name>{SELECTOR}){_SPACE}(?:={_SPACE}|(?P<block>:){_LINE_END})"
    rf"|(?P<include>include){_SPACE}(?=[\"'])"
    rf"|(?P<import>(?:from[ \t]++{SELECTOR}[ \t]++)?import[ \t]++{SELECTOR}"
    rf"(?:[ \t]++as[ \t]++\w++)?){_LINE_END}"
)
_TOKEN = regex.compile(
    r"""(?s)"{3}(?:[^"\\]++|\\.|"(?!""))*+"{3}|'{3}(?:[^'\\]++|\\.|'(?!''))*+'{3}"""
    r"""|"(?:[^"\\\r\n]++|\\\r?.)*+"|'(?:[^'\\\r\n]++|\\\r?.)*+'|\\(?:\r\n|.)|#[^\r\n]*+"""
    rf"|(?P<reference>@{SELECTOR}(?:[ \t]*+\([ \t]*+\))?|%{SELECTOR})"
    r"|(?P<open>[(\[{])|(?P<close>[)\]}])|(?P<line_end>[\r\n])"
)
_LITERALS = (ast.Constant, ast.List, ast.Tuple, ast.Dict, ast.USub, ast.Load)


@dataclass(slots=True, eq=False, repr=False)
class GinRoot(PythonNode):
    # Each `name:` line, with the bindings that are indented under it.
    blocks: dict[Span, list[Span]] = field(default_factory=dict)


def read_gin(text: str) -> Tree:
    check_length(text)
    blocks: dict[Span, list[Span]] = {}
    root = GinRoot(Kind.TABLE, 0, 0, Style.BLOCK, blocks=blocks)
    imports = []
    # The open block's line, its name, and its indentation.
    header, owner, depth = (0, 0), "", 0
    while (gap := _GAP.match(text, root.end)) and (start := gap.end()) < len(text):
        if not (found := _STATEMENT.match(text, start)):
            raise Malformed("this is not a binding such as `name.parameter = value`", start)
        indent = start - max(text.rfind("\n", root.end, start), text.rfind("\r", root.end, start))
        owner, root.end = owner if indent > depth else "", found.end()
        if found["block"]:
            header, owner, depth = found.span(), f"{found['name']}.", indent
            blocks[header] = []
        elif found["import"]:
            imports.append((start, " ".join(found["import"].split())))
        else:
            node, root.end = read_value(text, found.end())
            node.statements.append((start, root.end))
            name = unused_name(root, "include") if found["include"] else owner + found["name"]
            root.add(name, start, node if "." in name else _as_one_value(node, text))
            if owner:
                blocks[header].append((start, root.end))
    for header, bindings in blocks.items():
        if not bindings:
            raise Malformed("this block has no indented bindings under it", header[0])
    return Tree(root, imports)


def read_value(text: str, start: int) -> tuple[PythonNode, int]:
    """The value that begins here, and the end of its statement."""
    references, pieces, position, depth, end = {}, [], start, 0, len(text)
    for token in _TOKEN.finditer(text, start):
        depth += bool(token["open"]) - bool(token["close"])
        if depth <= 0 and (token["line_end"] or token[0][0] == "#"):
            end = token.start()
            break
        if token["reference"]:
            # Python's parser gets a name of the same length in its place.
            references[token.span()] = "".join(token[0].split())
            pieces += [text[position : token.start()], "_" * len(token[0])]
            position = token.end()
    source = Source(text, "".join([*pieces, text[position:end]]), start)
    match source.tree.body:
        case [ast.Expr(value)] if ";" not in text[source.span(value)[1] : end]:
            _check_literal(value, source, references)
        case _:
            raise Malformed("this binding needs one value", start)
    try:
        node = ExpressionReader(source, Format.GIN).read(value)
    except RecursionError:
        raise Malformed(TOO_DEEP, start) from None
    if node.is_tuple and not node.brackets:
        raise Malformed("a tuple needs parentheses in gin", start)
    return node, start + len(text[start:end].rstrip())


def _check_literal(value: ast.expr, source: Source, references: dict[Span, str]) -> None:
    """Also gives each reference its own name back."""
    for part in ast.walk(value):
        if isinstance(part, ast.Name) and source.span(part) in references:
            part.id = references[source.span(part)]
        elif isinstance(part, ast.UnaryOp) and isinstance(part.operand, ast.Constant):
            continue
        elif not isinstance(part, _LITERALS):
            start = source.span(part if isinstance(part, ast.expr) else value)[0]
            raise Malformed("gin takes only literals, @references and %macros as values", start)


def _as_one_value(node: PythonNode, text: str) -> PythonNode:
    """The keys of a macro's dict would look like bindings: `M.a` could be either."""
    if node.kind is not Kind.TABLE:
        return node
    value = value_at(node, text, Format.GIN)
    return PythonNode(Kind.SCALAR, node.start, node.end, scalar=value, statements=node.statements)
