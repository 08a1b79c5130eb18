"""The JSON Schema of the published messages, from the types that read them."""

from typing import Any

import msgspec

from streamer.wire import SHAPES, VERSION

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def json_schema() -> dict[str, Any]:
    references, definitions = msgspec.json.schema_components(SHAPES.values())
    for topic, reference in zip(SHAPES, references, strict=True):
        own = definitions[reference["$ref"].rpartition("/")[2]]
        header = {"topic": {"const": topic}, "version": {"const": VERSION}}
        own.update(properties=header | own["properties"], required=[*header, *own["required"]])
    return {
        "$schema": DIALECT,
        "title": "posecast message",
        "description": "A published map, or a line of a recording. Later releases may add keys.",
        "oneOf": _portable(list(references)),
        "$defs": {name.lstrip("_"): _portable(schema) for name, schema in definitions.items()},
    }


def _portable(schema: Any, key: str = "") -> Any:
    """Without what is Python's own: underscores before names, and its way to end a pattern."""
    if isinstance(schema, dict):
        return {name: _portable(value, name) for name, value in schema.items()}
    if isinstance(schema, list):
        return [_portable(value) for value in schema]
    if key == "pattern":
        return schema.replace(r"\Z", "$")
    if key == "$ref":
        return schema.replace("/_", "/")
    return schema.lstrip("_") if key == "title" else schema
