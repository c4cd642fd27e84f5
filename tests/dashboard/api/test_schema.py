"""The OpenAPI schema, from which users generate their clients."""

from collections import Counter, defaultdict

from ninja.openapi.schema import OpenAPISchema

from dashboard.api.root import api


def test_no_two_shapes_share_a_name(monkeypatch):
    # The schema keeps the last of each name, and says nothing.
    shapes, add = defaultdict(set), OpenAPISchema.add_schema_definitions

    def note(schema, definitions):
        for name, shape in definitions.items():
            shapes[name].add(tuple(shape.get("properties") or shape["enum"]))
        add(schema, definitions)

    monkeypatch.setattr(OpenAPISchema, "add_schema_definitions", note)
    api.get_openapi_schema()

    assert "PushDetail" in shapes
    assert [name for name, found in shapes.items() if len(found) > 1] == []


def test_each_operation_has_a_name_of_its_own():
    paths = api.get_openapi_schema()["paths"].values()
    names = Counter(operation["operationId"] for path in paths for operation in path.values())

    assert names["get_run"] == 1
    assert [name for name, count in names.items() if count > 1] == []
