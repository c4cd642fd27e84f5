"""Reads a Python config's assignments as keys.

They stand in the module, in its classes, or in a `get_config` function as ml_collections has it.
Code that can change a value gets a key in parentheses, such as `(if debug).lr` or `(lr *=)`.
"""

import ast
import re
from dataclasses import dataclass, field, replace

from configsync.formats.errors import TOO_DEEP, Malformed
from configsync.formats.python.expressions import ExpressionReader, unused_name
from configsync.formats.python.nodes import Appending, PythonNode, python_node
from configsync.formats.python.source import Source, check_length, with_stray_bytes
from configsync.formats.tree import Kind, Node, Style, Tree
from configsync.formats.values import Format
from runs.secrets import mask_secrets

# Under it stand the inherited keys that MMEngine's `_base_.model.depth = 50` changes.
INHERITED = "(_base_)"

_VARIABLES = "(variables)"
_MAX_NAME_LENGTH = 80
_CONFIG_FUNCTION = re.compile(r"(?i)config|cfg|hparam|hyperparam")
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Lambda)

Names = tuple[str, ...]


@dataclass(frozen=True, slots=True)
class _Scope:
    # The table that this block's keys go in.
    table: PythonNode
    # Where a plain name goes in that table. Beside a function's config, it is only a variable.
    variables: Names = ()
    # The names that stand for the table itself or for a part of it, as `config` does.
    aliases: dict[str, Names] = field(default_factory=dict)
    in_function: bool = False


def read_python(text: str) -> Tree:
    check_length(text)
    try:
        return _Reader(Source(text)).module()
    except RecursionError:
        raise Malformed(TOO_DEEP) from None


class _Reader:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.functions = [each for each in source.tree.body if isinstance(each, ast.FunctionDef)]
        makers = [each.name for each in self.functions if _only_makes_a_table(each)]
        self.expressions = ExpressionReader(source, Format.PYTHON, makers)
        self.root = _block()
        self.tree = Tree(self.root)
        self.assigned: set[str] = set()
        self.main = self._main_function()

    def module(self) -> Tree:
        body = self.source.tree.body
        self.block(body, _Scope(self.root, (_VARIABLES,) if self.main else ()))
        if body and not self.root.members:
            raise Malformed("it holds code, but assigns no values")
        return self.tree

    def _main_function(self) -> ast.FunctionDef | None:
        """The function whose result is the whole config."""
        building = [each for each in self.functions if _builds_a_config(each)]
        named = [each for each in building if each.name == "get_config"]
        has_values = any(isinstance(s, ast.Assign | ast.AnnAssign) for s in self.source.tree.body)
        only = building if len(building) == 1 and not has_values else []
        return next(reversed(named or only), None)

    def block(self, statements: list[ast.stmt], scope: _Scope) -> None:
        for statement in statements:
            if not self.read_statement(statement, scope):
                self.code(statement, scope)

    def read_statement(self, statement: ast.stmt, scope: _Scope) -> bool:
        """False if it has no keys of its own."""
        match statement:
            case ast.Assign(targets=targets, value=value):
                return self.assignment(statement, targets, value, scope)
            case ast.AnnAssign(target=target, value=ast.expr() as value):
                return self.assignment(statement, [target], value, scope)
            case ast.If(test=test):
                self.condition(statement, test, statement.body, scope)
                self.condition(statement, ast.UnaryOp(ast.Not(), test), statement.orelse, scope)
            case ast.With(items=items) if not any(each.optional_vars for each in items):
                self.block(statement.body, scope)
            case ast.ClassDef(name=name):
                self.nested(
                    name, statement, statement.body, scope.variables, scope, _Scope(_block())
                )
            case ast.FunctionDef() if not scope.in_function and _builds_a_config(statement):
                self.function(statement, scope)
            case ast.Return(value=ast.expr() as value) if scope.in_function:
                if not (isinstance(value, ast.Name) and scope.aliases.get(value.id) == ()):
                    self.whole_config(statement, self.expressions.read(value), "", scope)
            case ast.Expr(ast.Call(func=ast.Attribute(attr="update" | "merge")) as call):
                if not (
                    self.changes_a_key(statement) and (node := self.expressions.arguments(call))
                ):
                    return False
                self.add_code(statement, node, scope)
            case ast.Pass() | ast.Expr(ast.Constant()):
                pass
            case _:
                return False
        return True

    def function(self, function: ast.FunctionDef, scope: _Scope) -> None:
        result = _result(function)
        aliases: dict[str, Names] = {result.id: ()} if isinstance(result, ast.Name) else {}
        inner = _Scope(scope.table, (_VARIABLES,), aliases, in_function=True)
        self.other_code(function, function.args)
        self.assigned.update(aliases)
        if function is self.main:
            self.block(function.body, inner)
        else:
            inner = replace(inner, table=_block())
            self.nested(function.name, function, function.body, (), scope, inner)

    def condition(self, start: ast.If, test: ast.expr, body: list[ast.stmt], scope: _Scope) -> None:
        self.expressions.mention(test)
        name = f"({_short(f'if {ast.unparse(test)}')})"
        known = scope.table.by_name.get(name)
        if known and known.node.kind is Kind.TABLE:
            self.block(body, replace(scope, table=python_node(known.node)))
        elif body:
            self.nested(name, start, body, (), scope, replace(scope, table=_block()))

    def nested(
        self,
        name: str,
        start: ast.stmt,
        body: list[ast.stmt],
        under: Names,
        outer: _Scope,
        inner: _Scope,
    ) -> None:
        """Read a block into a table of its own, which is left out if it has no keys."""
        self.block(body, inner)
        if inner.table.members:
            inner.table.shares_statement = True
            holder = self.table_at(under, outer) or outer.table
            holder.add(name, self.source.span(start)[0], inner.table)

    def assignment(
        self, statement: ast.stmt, targets: list[ast.expr], value: ast.expr, scope: _Scope
    ) -> bool:
        pairs = _unpacked(targets, value)
        paths = [self.path(target, scope, rebinds=True) for target, _ in pairs]
        if any(path is None or not self.can_hold(path, scope) for path in paths):
            return False
        # `config.model = model = ConfigDict()` makes one table, and gives it a second name.
        keyed = [path for path in paths if path is not None and path[:1] != (_VARIABLES,)]
        for (target, part), path in zip(pairs, paths, strict=True):
            assert path is not None
            self.assigned.add(_names(target)[0])
            if scope.in_function and isinstance(target, ast.Name) and path:
                if part is value and keyed:
                    scope.aliases[target.id] = keyed[0]
                    continue
                scope.aliases.pop(target.id, None)
                if (source := self.path(part, scope)) is not None and _VARIABLES not in source:
                    scope.aliases[target.id] = source
            node = self.moved_table(part, path, scope) or self.expressions.read(part)
            node.shares_statement = len(pairs) > 1 and not (len(keyed) == 1 and part is value)
            if path:
                self.store(statement, target, path, node, scope)
            else:
                self.whole_config(statement, node, self.source.written(target), scope)
        return True

    def path(self, target: ast.expr, scope: _Scope, *, rebinds: bool = False) -> Names | None:
        """Where a name such as `config.model["depth"]` is in the scope's table."""
        if not (names := _names(target)):
            return None
        if names[0] == "_base_" and names[1:]:
            return (INHERITED, *names[1:])
        alias = scope.aliases.get(names[0])
        if alias is None or (rebinds and alias and len(names) == 1):
            return (*scope.variables, *names)
        return (*alias, *names[1:])

    def can_hold(self, path: Names, scope: _Scope) -> bool:
        node: Node = scope.table
        for name in path[:-1]:
            if name not in node.by_name:
                return True
            node = node.by_name[name].node
            if node.kind is not Kind.TABLE:
                return bool(node.scalar and node.scalar.is_code)
        return True

    def table_at(self, path: Names, scope: _Scope, start: int = 0) -> PythonNode | None:
        """The table at a path that can hold one, made if it is new. None for the empty path."""
        table = None
        for name in path:
            holder = table or scope.table
            if name not in holder.by_name:
                holder.add(name, start, PythonNode(Kind.TABLE, start, start, Style.DOTTED))
            member = holder.by_name[name]
            if member.node.kind is not Kind.TABLE:
                # As in `optimizer = default_optimizer()` and then `optimizer.lr = 0.1`.
                base, member.node = member.node, PythonNode(Kind.TABLE, start, start, Style.DOTTED)
                member.node.add("(base)", member.start, base)
            table = python_node(member.node)
        return table

    def moved_table(self, value: ast.expr, path: Names, scope: _Scope) -> PythonNode | None:
        """A table that was built in a variable, and now joins the function's config."""
        variables = scope.table.by_name.get(_VARIABLES)
        if not (variables and isinstance(value, ast.Name) and path and path[0] != _VARIABLES):
            return None
        member = variables.node.by_name.get(value.id)
        if member is None or member.node.kind is not Kind.TABLE:
            return None
        variables.node.members.remove(variables.node.by_name.pop(value.id))
        if not variables.node.members:
            scope.table.members.remove(scope.table.by_name.pop(_VARIABLES))
        scope.aliases[value.id] = path
        return python_node(member.node)

    def store(
        self, statement: ast.stmt, target: ast.expr, path: Names, node: PythonNode, scope: _Scope
    ) -> None:
        span = self.source.span(statement)
        holder = self.table_at(path[:-1], scope, span[0]) or scope.table
        self.keep_if_used(holder, path[-1])
        holder.add(path[-1], self.source.span(target)[0], node)
        node.statements.append(span)
        if node.kind is Kind.TABLE:
            is_dict = bool(node.brackets) and not self.is_attribute_table(node)
            node.appending = Appending(span, self.source.written(target), is_dict)
        # Each table on the way can now be extended after this statement.
        inner: ast.expr | None = target
        for length in reversed(range(len(path))):
            table = self.table_at(path[:length], scope) or scope.table
            if isinstance(inner, ast.Attribute | ast.Subscript):
                owner = self.source.written(inner.value)
                table.appending = Appending(span, owner, isinstance(inner, ast.Subscript))
                inner = inner.value
            elif inner and path[:length] == scope.variables and inner is target:
                table.appending, inner = Appending(span, ""), None
            elif table.appending and scope.in_function != (table.appending.owner == ""):
                table.appending, inner = replace(table.appending, after=span), None

    def is_attribute_table(self, node: PythonNode) -> bool:
        return not self.source.text.startswith(("{", "dict", "OrderedDict"), node.start)

    def keep_if_used(self, table: PythonNode, name: str) -> None:
        """In `lr = 0.1` and then `lr = lr * 2`, the first value still counts."""
        if name in table.by_name and name in self.expressions.mentioned:
            earlier = table.by_name.pop(name)
            earlier.name = unused_name(table, f"earlier {name}")
            table.by_name[earlier.name] = earlier

    def whole_config(self, statement: ast.stmt, node: PythonNode, name: str, scope: _Scope) -> None:
        """What a function's config starts as, or what the function returns in its place."""
        table, span = scope.table, self.source.span(statement)
        if node.kind is Kind.TABLE and not any(m[0] != "(" for m in table.by_name):
            table.members += node.members
            table.by_name |= node.by_name
            table.brackets, table.is_call = node.brackets, node.is_call
        else:
            node.shares_statement = True
            table.add(unused_name(table, "base" if name else "return"), span[0], node)
        if name:
            is_dict = bool(node.brackets) and not self.is_attribute_table(node)
            table.appending = Appending(span, name, is_dict)

    def code(self, statement: ast.stmt, scope: _Scope) -> None:
        if not self.changes_a_key(statement):
            self.expressions.mention(statement)
            self.other_code(statement, statement)
            return
        node = self.expressions.as_written(statement)
        node.is_statement = True
        self.add_code(statement, node, scope)

    def add_code(self, statement: ast.stmt, node: PythonNode, scope: _Scope) -> None:
        span = self.source.span(statement)
        node.statements.append(span)
        scope.table.add(unused_name(scope.table, _short(_heading(statement))), span[0], node)

    def other_code(self, statement: ast.stmt, part: ast.AST) -> None:
        self.tree.other_code.append((self.source.span(statement)[0], ast.unparse(part)))

    def changes_a_key(self, statement: ast.stmt) -> bool:
        """Whether it assigns anything, or hands a key to a call that may change it."""
        if isinstance(statement, ast.FunctionDef) and _sets_a_default(statement):
            return True
        if isinstance(statement, (*_DEFINITIONS, ast.Assert, ast.Raise, ast.AnnAssign)):
            return isinstance(statement, ast.AnnAssign) and statement.value is not None
        for inner in ast.walk(statement):
            if isinstance(inner, ast.Assign | ast.AugAssign | ast.Delete | ast.NamedExpr):
                return True
            # As under MMEngine's `read_base()`, such an import brings in another config's values.
            if isinstance(inner, ast.ImportFrom) and (inner.level or inner.names[0].name == "*"):
                return True
            if isinstance(inner, ast.Call):
                is_method = isinstance(inner.func, ast.Attribute)
                touched = [inner.func] if is_method else []
                touched += inner.args if _names(inner.func) != ("print",) else []
                if any(_first_name(each) in self.assigned for each in touched):
                    return True
        return False


def _sets_a_default(function: ast.FunctionDef) -> bool:
    """As argparse's `add_argument("--lr", default=0.1)` does."""
    return any(isinstance(n, ast.keyword) and n.arg == "default" for n in ast.walk(function))


def _block() -> PythonNode:
    return PythonNode(Kind.TABLE, 0, 0, Style.BLOCK)


def _names(target: ast.expr) -> Names:
    """`a.b["c"]` is a, b and c. Empty for anything else."""
    match target:
        case ast.Name(id=name):
            return (name,)
        case ast.Attribute(owner, name) | ast.Subscript(owner, ast.Constant(value=str(name))):
            return (*outer, with_stray_bytes(name)) if (outer := _names(owner)) else ()
    return ()


def _first_name(expression: ast.expr) -> str:
    while isinstance(expression, ast.Attribute | ast.Subscript):
        expression = expression.value
    return expression.id if isinstance(expression, ast.Name) else ""


def _unpacked(targets: list[ast.expr], value: ast.expr) -> list[tuple[ast.expr, ast.expr]]:
    """Each target with its value. `a, b = 1, 2` has two."""
    match targets, value:
        case [ast.Tuple(elts=names)], ast.Tuple(elts=values) if len(names) == len(values):
            if not any(isinstance(each, ast.Starred) for each in values):
                return list(zip(names, values, strict=True))
    return [(target, value) for target in targets]


def _result(function: ast.FunctionDef) -> ast.expr | None:
    last = function.body[-1]
    return last.value if isinstance(last, ast.Return) else None


def _builds_a_config(function: ast.FunctionDef) -> bool:
    is_named = bool(_CONFIG_FUNCTION.search(function.name)) and not _only_makes_a_table(function)
    return is_named and (function.name == "get_config" or _result(function) is not None)


def _only_makes_a_table(function: ast.FunctionDef) -> bool:
    """As `def d(**kwargs): return ConfigDict(kwargs)` does."""
    result, keywords = _result(function), function.args.kwarg
    if not (keywords and isinstance(result, ast.Call)) or function.args.args:
        return False
    given = [*result.args, *(each.value for each in result.keywords)]
    is_table = ast.unparse(result.func).lower().endswith("dict")
    return is_table and [_names(each) for each in given] == [(keywords.arg,)]


def _heading(statement: ast.stmt) -> str:
    """What a statement is about, without the values that may differ between two files."""
    match statement:
        case ast.Expr(ast.Call(func=function)):
            return ast.unparse(function)
        case ast.AugAssign(target=target):
            name = ast.unparse(target)
            return f"{name} {ast.unparse(statement).removeprefix(name).split()[0]}"
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target):
            return f"{ast.unparse(target)} ="
        case ast.FunctionDef(name=name):
            return f"def {name}"
        case ast.For(target=target):
            return f"for {ast.unparse(target)}"
        case ast.ImportFrom():
            return "import"
        case ast.Delete():
            return ast.unparse(statement)
    return type(statement).__name__.lower()


def _short(words: str) -> str:
    """A key's name is shown everywhere, so it holds no secret."""
    masked = mask_secrets(with_stray_bytes(words))
    if masked == words and len(words) <= _MAX_NAME_LENGTH:
        return words
    return f"{masked[:_MAX_NAME_LENGTH]}…"
