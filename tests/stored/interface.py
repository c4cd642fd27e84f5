"""Describe all that a program written against Tailboard can rely on.

Usage: python -m tests.stored.interface

Run it once for each release, to record that release's interface. Never replace a record.

The description maps each subject, such as a command or a function, to what it `has` and what it
`requires` of its callers. A later version may have more, and may require less.
"""

import dataclasses
import enum
import inspect
import json
import pkgutil
import re
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import click
import django
from django.apps import apps
from django.urls import URLResolver, get_resolver

STORED = Path(__file__).resolve().parent
PUBLIC_PACKAGES = [
    "configsync.comparison",
    "configsync.formats",
    "runs.expressions",
    "runs.logs",
    "runs.remote",
]
PUBLIC_MODULES = [
    "configsync.pushes.approvals",
    "configsync.pushes.proposals",
    "configsync.sources",
    "runs.attaching",
    "runs.errors",
    "runs.hosts.registry",
    "runs.series.charts",
    "runs.series.export",
    "runs.spec",
    "tailboard.client",
    "tailboard.errors",
]
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def describe(*, with_imported):
    """A release offers the names that a module defines. Later, the module may import them."""
    parts = [_commands(), _settings(), _routes(), _api(), _tasks(), _models()]
    parts += [_module(name, with_imported) for name in _public_modules()]
    return {
        subject: {"has": sorted(has), "requires": sorted(requires)}
        for part in parts
        for subject, has, requires in part
    }


def breaks(released, current):
    """Each way in which `current` would break a program that was written against `released`."""
    found = []
    for subject, then in released.items():
        if (now := current.get(subject)) is None:
            found.append(f"{subject} is gone")
            continue
        found += [f"{subject} has lost {each}" for each in then["has"] if each not in now["has"]]
        added = [each for each in now["requires"] if each not in then["requires"]]
        found += [f"{subject} now requires {each}" for each in added]
    return found


def commands():
    """Each command line, such as `tailboard host add`, with its Click command."""
    from dashboard.cli.main import tailboard

    def walk(group, line):
        context = click.Context(group)
        for name in group.list_commands(context):
            command = group.get_command(context, name)
            if isinstance(command, click.Group):
                yield from walk(command, f"{line} {name}")
            else:
                yield f"{line} {name}", command

    return list(walk(tailboard, "tailboard"))


def setting_names():
    packages = [STORED.parents[1] / name for name in ("dashboard", "tailboard")]
    source = "\n".join(path.read_text() for package in packages for path in package.rglob("*.py"))
    found = re.findall(r'"TAILBOARD_(\w+)"|_setting\("(\w+)"', source)
    return sorted({f"TAILBOARD_{whole or short}" for whole, short in found})


def url_patterns(patterns=None, prefix=""):
    """Each route of the pages and the API, with its name."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from url_patterns(pattern.url_patterns, route)
        else:
            yield route, pattern.name


def _commands():
    for line, command in commands():
        has, requires = [], []
        arguments = [each for each in command.params if isinstance(each, click.Argument)]
        for each in command.params:
            names = [*each.opts, *each.secondary_opts]
            if each in arguments:
                names = [f"argument {arguments.index(each) + 1}"]
            form = "as a flag" if getattr(each, "is_flag", False) else "with a value"
            has += [f"{name} {form}" for name in names]
            has += [f"{names[0]} repeated"] if each.multiple or each.nargs < 0 else []
            has += [f"{names[0]} {choice}" for choice in getattr(each.type, "choices", ())]
            requires += names[:1] if each.required else []
        yield f"command {line}", has, requires


def _settings():
    yield "settings", setting_names(), []


def _routes():
    # The address of plotly.js holds that package's version.
    routes = [(re.sub(r"plotly-[\w.]+", "plotly", route), name) for route, name in url_patterns()]
    yield "routes", {f"/{route} named {name}" for route, name in routes}, []


def _api():
    from dashboard.api.root import api

    openapi = api.get_openapi_schema()
    inputs = set()
    for path, operations in openapi["paths"].items():
        for method, operation in operations.items():
            has = [f"the id {operation['operationId']}"]
            has += [f"{each['name']}: {_type(each['schema'])}" for each in operation["parameters"]]
            has += [f"{code}: {_body(reply)}" for code, reply in operation["responses"].items()]
            requires = [each["name"] for each in operation["parameters"] if each.get("required")]
            if body := operation.get("requestBody"):
                has.append(f"body: {_body(body)}")
                requires += ["a body"] if body.get("required") else []
                inputs.add(_body(body).removesuffix(" or null"))
            yield f"operation {method.upper()} {path}", has, requires
    for name, schema in openapi["components"]["schemas"].items():
        fields = schema.get("properties", {})
        has = [f"{field}: {_type(each)}" for field, each in fields.items()]
        has += [f"{f} = {value}" for f, each in fields.items() for value in each.get("enum", ())]
        has += [f"the value {value}" for value in schema.get("enum", ())]
        yield f"schema {name}", has, schema.get("required", []) if name in inputs else []


def _body(message):
    content = message.get("content", {}).get("application/json")
    return _type(content["schema"]) if content else "no JSON"


def _type(schema):
    if "$ref" in schema:
        return schema["$ref"].rpartition("/")[2]
    if choices := schema.get("anyOf") or schema.get("allOf"):
        return " or ".join(map(_type, choices))
    if "items" in schema:
        return f"list of {_type(schema['items'])}"
    return schema.get("type", "anything")


def _tasks():
    from dashboard.celery import app

    app.loader.import_default_modules()
    for name, task in app.tasks.items():
        if not name.startswith("celery."):
            # Messages that wait in Redis during an upgrade give their arguments by position.
            parameters = list(inspect.signature(task.run).parameters.values())
            has = [f"argument {number}" for number in range(1, len(parameters) + 1)]
            required = sum(each.default is each.empty for each in parameters)
            yield f"task {name}", has, has[:required]


def _models():
    for model in apps.get_models():
        if not model.__module__.startswith("django."):
            fields = [field.name for field in model._meta.fields]
            yield f"model {model._meta.label}", [f"the table {model._meta.db_table}", *fields], []


def _public_modules():
    names = [*PUBLIC_MODULES, *PUBLIC_PACKAGES]
    for package in PUBLIC_PACKAGES:
        inside = pkgutil.walk_packages(import_module(package).__path__, f"{package}.")
        names += [each.name for each in inside]
    return names


def _module(module_name, with_imported):
    module = import_module(module_name)
    source = Path(module.__file__).read_text()
    defined = re.findall(r"(?m)^(?:def |class )?(\w+)(?: =|[:(])", source)
    own = {*defined, *getattr(module, "__all__", ())}
    names = [name for name in vars(module) if name[0] != "_" and (with_imported or name in own)]
    yield f"module {module_name}", names, []
    for name in names:
        value, subject = getattr(module, name), f"{module_name}.{name}"
        if not _is_ours(value):
            continue
        if inspect.isclass(value):
            yield from _class(subject, value)
        elif inspect.isfunction(inspect.unwrap(value)):
            yield f"function {subject}", *_signature(value)


def _is_ours(value):
    return str(getattr(value, "__module__", "")).startswith(("runs.", "configsync.", "tailboard."))


def _class(subject, cls):
    ours = [each for each in cls.__mro__ if _is_ours(each)]
    members = {name for each in ours for name in vars(each) if name[0] != "_"}
    has = [*members, *(f"the base {each.__name__}" for each in ours[1:] if each.__name__[0] != "_")]
    if dataclasses.is_dataclass(cls):
        has += [field.name for field in dataclasses.fields(cls)]
    if issubclass(cls, enum.Enum):
        has += [f"{member.name} = {member.value!r}" for member in cls]
    yield f"class {subject}", set(has), []
    if not (issubclass(cls, enum.Enum) or getattr(cls, "_is_protocol", False)):
        members.add("__init__")
    for name in sorted(members):
        method = getattr(cls, name, None)
        if inspect.isfunction(method) or inspect.ismethod(method):
            yield f"method {subject}.{name}", *_signature(method)


def _signature(function):
    has, requires = [], []
    for index, (name, each) in enumerate(inspect.signature(function).parameters.items()):
        has.append(name)
        if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            has.append(f"{name} at {index}")
        if each.default is each.empty and each.kind not in _VARIADIC:
            requires.append(name)
    return has, requires


def main():
    import_module("tests.bootstrap")
    django.setup()
    described = sorted(describe(with_imported=False).items())
    lines = ",\n".join(f"{json.dumps(subject)}: {json.dumps(each)}" for subject, each in described)
    record = STORED / f"{version('tailboard')}.interface.json"
    record.write_text(f"{{\n{lines}\n}}\n")
    print(f"Wrote {record}")


if __name__ == "__main__":
    main()
