"""Dataclasses to and from JSON. Loading checks types, and ignores unknown fields."""

from __future__ import annotations

import dataclasses
import enum
import functools
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar, Union, cast, get_args, get_origin, get_type_hints

from gpuready.common.errors import InputError

T = TypeVar("T")
_Loader = Callable[[Any], Any]
_SCALARS = (str, int, float, bool, type(None))


class _Mismatch(Exception):
    """Its path grows on the way out, so that good data pays for none."""

    def __init__(self, complaint: str) -> None:
        self.complaint, self.path = complaint, ""


def load(cls: type[T], data: object, where: str) -> T:
    """Build `cls` from parsed JSON. `where` names the data in errors."""
    try:
        return cast(T, _loader(cast(Any, cls))(data))
    except _Mismatch as error:
        raise InputError(f"{where}{error.path} {error.complaint}") from None


class OnDemand(Mapping[str, T]):
    """Texts of JSON as objects of `cls`, each loaded when it is first asked for."""

    def __init__(self, cls: type[T], texts: Mapping[str, str], where: str) -> None:
        self._data = texts
        self._load = functools.cache(lambda key: load(cls, json.loads(texts[key]), f"{where}.{key}"))

    def __getitem__(self, key: str) -> T:
        return self._load(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._data)

    def __len__(self) -> int:
        return len(self._data)


def dump(value: Any) -> Any:
    """Return what `dataclasses.asdict` would, several times as fast."""
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, (list, tuple)):
        return [item if isinstance(item, _SCALARS) else dump(item) for item in value]
    items = value.items() if isinstance(value, dict) else ((n, getattr(value, n)) for n in value.__dataclass_fields__)
    return {key: item if isinstance(item, _SCALARS) else dump(item) for key, item in items}


@functools.cache
def field_types(cls: Any) -> dict[str, Any]:
    return get_type_hints(cls)


def preload(hint: Any) -> None:
    """Read the annotations of a type and of all its parts now, for the processes that will be forked from this one."""
    _loader(hint)
    is_record = dataclasses.is_dataclass(hint)
    for part in field_types(hint).values() if is_record else get_args(hint):
        preload(part)


@functools.cache
def _loader(hint: Any) -> _Loader:
    origin, args = get_origin(hint), get_args(hint)
    if hint is Any:
        return lambda data: data
    if origin is Union:  # only Optional is used
        inner = _loader(args[0])
        return lambda data: None if data is None else inner(data)
    if isinstance(hint, enum.EnumMeta):
        return functools.partial(_member, hint)
    wanted = dict if dataclasses.is_dataclass(hint) else origin or hint
    accepted: Any = (int, float) if wanted is float else wanted
    parts = _record(hint) if wanted is not hint and not origin else _collection(origin, args) if origin else None

    def checked(data: Any) -> Any:
        if not isinstance(data, accepted):
            raise _Mismatch(f"should be of type {wanted.__name__}, not {data!r:.60}")
        return parts(data) if parts else data

    return checked


def _plain_types(hint: Any) -> set[type]:
    """Return the types of the values that fit the hint as they are. Most do, and so need no call of a loader."""
    if get_origin(hint) is Union:
        return {type(None), *_plain_types(get_args(hint)[0])}
    return {hint} if hint in _SCALARS else set()


def _member(kind: Any, data: Any) -> Any:
    try:
        return kind(data)
    except ValueError:
        raise _Mismatch(f"should be one of {', '.join(map(str, kind))}, not {data!r:.60}") from None


def _collection(kind: type, args: tuple[Any, ...]) -> _Loader:
    inner, plain = _loader(args[-1]), _plain_types(args[-1])

    def load_items(data: Any) -> Any:
        if plain.issuperset(map(type, data if kind is list else data.values())):
            return kind(data)
        values = {}
        try:
            for key, item in enumerate(data) if kind is list else data.items():
                values[key] = inner(item)
        except _Mismatch as error:
            error.path = (f"[{key}]" if kind is list else f".{key}") + error.path
            raise
        return list(values.values()) if kind is list else values

    return load_items


def _record(cls: Any) -> _Loader:
    @functools.cache  # not before it is needed: most runs meet few of the types
    def fields() -> list[tuple[str, set[type], _Loader, bool]]:
        hints, found = field_types(cls), []
        for field in dataclasses.fields(cls):
            hint, required = hints[field.name], field.default is field.default_factory is dataclasses.MISSING
            found.append((field.name, _plain_types(hint), _loader(hint), required))
        return found

    def load_fields(data: dict[str, Any]) -> Any:
        values = {}
        for name, plain, inner, required in fields():
            if name in data:
                value = data[name]
                try:
                    values[name] = value if type(value) in plain else inner(value)
                except _Mismatch as error:
                    error.path = f".{name}{error.path}"
                    raise
            elif required:
                raise _Mismatch(f"lacks the field {name}")
        return cls(**values)

    return load_fields


def check_schema(data: object, newest: int, where: str) -> None:
    """Refuse data that has no schema number, or one from a later release."""
    schema = data.get("schema") if isinstance(data, dict) else None
    if not isinstance(schema, int):
        raise InputError(f"{where} has no schema number, so gpuready did not write it")
    if schema > newest:
        raise InputError(f"{where} has schema {schema}; this release reads up to {newest}. Upgrade gpuready.")
