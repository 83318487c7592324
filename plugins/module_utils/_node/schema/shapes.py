"""Compare a JSON value with the shape that its readers rely on.

A shape is a type, None, a tuple of alternatives, `[shape]` for a list, `{str: shape}` for a mapping, or a dict of the
keys that have to be there. Further keys are allowed. A key that older files lack is written with a `?` at its end.
"""

from collections.abc import Container, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NotRequired, Union, get_args, get_origin

NUMBER = (int, float)
UNCHECKED = object()


def shape_of(hint: Any) -> object:
    """Derive a shape from a record or another type. `Annotated[type, shape]` names a looser shape, or UNCHECKED."""
    origin, parts = get_origin(hint), get_args(hint)
    if origin is Annotated:
        return parts[1]
    if origin in (Union, UnionType):
        return tuple(map(shape_of, parts))
    if origin in (list, dict):
        return [shape_of(parts[0])] if origin is list else {str: shape_of(parts[1])}
    if origin is NotRequired:
        return shape_of(parts[0])
    if origin is Literal:
        return type(parts[0])
    classes = reversed(getattr(hint, "__mro__", ()))
    if fields := {name: each for base in classes for name, each in getattr(base, "__annotations__", {}).items()}:
        keys = {name + "?" * (get_origin(each) is NotRequired): shape_of(each) for name, each in fields.items()}
        return {key: keys[key] for key in sorted(keys, key=lambda key: "?" in key) if keys[key] is not UNCHECKED}
    return NUMBER if hint is float else None if hint is NoneType else hint


def _keys(value: Container[str], shape: Mapping[str, object]) -> dict[str, object]:
    return {key.rstrip("?"): each for key, each in shape.items() if not key.endswith("?") or key[:-1] in value}


def misfit(value: object, shape: object, place: str = "") -> str:
    """Describe where a value differs from a shape; empty if it fits. Values may be secret, so none is quoted."""
    wrong = f"{place or 'its content'} has the wrong type"
    if isinstance(shape, tuple):
        found = [misfit(value, each, place) for each in shape]
        return found[0] if all(found) else ""
    if isinstance(shape, list):
        if not isinstance(value, list):
            return wrong
        parts = [(f"{place}[{index}]", item, shape[0]) for index, item in enumerate(value)]
    elif isinstance(shape, dict):
        if not isinstance(value, dict):
            return wrong
        prefix = f"{place}." if place else ""
        keys = dict.fromkeys(value, shape[str]) if str in shape else _keys(value, shape)
        if missing := [key for key in keys if key not in value]:
            return f"{prefix}{missing[0]} is missing"
        parts = [(f"{prefix}{key}", value[key], each) for key, each in keys.items()]
    else:
        return "" if (type(value) is shape if shape else value is None) else wrong
    return next(filter(None, (misfit(item, each, name) for name, item, each in parts)), "")
