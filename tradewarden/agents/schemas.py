"""JSON Schemas: made small for a model to read, made strict, and checked against."""

from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from tradewarden.agents.encoding import parse_answer, shorten, to_json
from tradewarden.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel, ValidationError

Schema = dict[str, Any]

_MOST_FAULTS = 5
_NULL = {"type": "null"}


def _map_children(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    changed = dict(schema)
    for key in ("properties", "$defs"):
        if key in schema:
            changed[key] = {name: change(child) for name, child in schema[key].items()}
    for key in ("anyOf", "oneOf", "prefixItems"):
        if key in schema:
            changed[key] = [change(child) for child in schema[key]]
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            changed[key] = change(schema[key])
    return changed


def _choices(schema: Schema) -> list[Schema]:
    """Those of a union, other than null."""
    return [choice for choice in schema.get("anyOf", ()) if choice != _NULL]


def compact(schema: Schema) -> Schema:
    """Pydantic's schema without titles, and with `X | None = None` as a plain optional X."""
    schema = _map_children(schema, compact)
    schema.pop("title", None)
    if "default" in schema and schema["default"] in (None, ""):
        del schema["default"]
        if len(choices := _choices(schema)) == 1:
            del schema["anyOf"]
            return {**choices[0], **schema}
    return schema


class _NotStrict(Exception):
    pass


def strict(schema: Schema) -> Schema | None:
    """The form that providers enforce, where null stands for "left out".

    None when there is no such form, as for a dictionary with free keys.
    """
    try:
        return _strict(schema)
    except _NotStrict:
        return None


def _strict(schema: Schema) -> Schema:
    untyped = not schema.keys() & {"type", "anyOf", "$ref", "enum"}
    if untyped or schema.keys() & {"oneOf", "prefixItems", "uniqueItems"}:
        raise _NotStrict
    if "$ref" in schema:
        return {"$ref": schema["$ref"]}
    schema = _map_children(schema, _strict)
    if "default" in schema:
        default = f"Default: {to_json(schema.pop('default'))}."
        schema["description"] = f"{schema.get('description', '')} {default}".lstrip()
    if schema.get("type") != "object":
        return schema
    if "properties" not in schema or schema.get("additionalProperties"):
        raise _NotStrict
    required = schema.get("required", ())
    properties = {
        name: child if name in required else _nullable(child)
        for name, child in schema["properties"].items()
    }
    return schema | {
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def _nullable(schema: Schema) -> Schema:
    if "anyOf" in schema:
        return schema if _NULL in schema["anyOf"] else schema | {"anyOf": [*schema["anyOf"], _NULL]}
    if "type" in schema and not schema.keys() & {"enum", "const"}:
        return schema | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, _NULL]}


def tidy_arguments(value: Any, schema: Schema, root: Schema) -> Any:
    """`value` without the nulls that stand for arguments left out, at any depth.

    Raises `InputError` for true or false in a number's place, which pydantic would read as 1 or 0.
    """
    if len(choices := _choices(schema)) == 1:
        schema = choices[0]
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]]
    if isinstance(value, bool) and schema.get("type") in ("number", "integer"):
        raise InputError(f"{to_json(value)} is not a number")
    if isinstance(value, list):
        return [tidy_arguments(item, schema.get("items", {}), root) for item in value]
    if not isinstance(value, dict):
        return value
    properties, required = schema.get("properties", {}), schema.get("required", ())
    additional = schema.get("additionalProperties")
    others = additional if isinstance(additional, dict) else {}
    return {
        name: tidy_arguments(item, properties.get(name, others), root)
        for name, item in value.items()
        if item is not None or name in required or name not in properties
    }


def describe_faults(error: "ValidationError") -> str:
    return _listed((fault["loc"], fault["msg"]) for fault in error.errors())


def _listed(faults: Iterable[tuple[Iterable[object], str]]) -> str:
    lines = [
        shorten(f"{'.'.join(map(str, place)) or 'value'}: {message}", 200)
        for place, message in faults
    ]
    return "; ".join(lines[:_MOST_FAULTS])


def schema_checker(schema: Mapping[str, Any]) -> Callable[[Any], str]:
    """A function that says what is wrong with a value, or returns "". It fetches no `$ref`."""
    import jsonschema
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except jsonschema.SchemaError as error:
        raise InputError(f"not a valid JSON Schema: {error.message}") from None
    validator = kind(schema, registry=Registry())

    def faults(value: Any) -> str:
        try:
            return _listed((f.absolute_path, f.message) for f in validator.iter_errors(value))
        except Unresolvable as error:
            return f"the schema refers to {error.ref}, which is not in it"

    return faults


class OutputSchema:
    """The shape of a final answer: a JSON Schema or a pydantic model."""

    def __init__(self, source: Any) -> None:
        self._model: type[BaseModel] | None = None
        if isinstance(source, Mapping):
            self._faults = schema_checker(source)
        elif isinstance(source, type) and hasattr(source, "model_json_schema"):
            self._model, source = source, compact(source.model_json_schema())
        else:
            raise InputError(
                f"output_schema must be a JSON Schema or a pydantic model class, not {source!r}"
            )
        self.instruction = f"Your final answer must be only JSON that fits: {to_json(source)}"

    def parse(self, text: str) -> Any:
        """The validated value, or an instance of the model. Raises `ValueError`."""
        from pydantic import ValidationError

        value = parse_answer(text)
        if self._model is None:
            if faults := self._faults(value):
                raise ValueError(faults)
            return value
        try:
            return self._model.model_validate_json(to_json(value))
        except ValidationError as error:
            raise ValueError(describe_faults(error)) from None
