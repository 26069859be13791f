"""Python values as strict JSON and back. A value that JSON lacks becomes `{its type's tag: plain form}`."""

import datetime as dt
import math
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

import numpy as np

# Text is left without a length, which a damaged file could make enormous.
_DTYPE = re.compile(r"bool|u?int(8|16|32|64)|float(16|32|64)|object|str|bytes|(datetime|timedelta)64\[\w+\]")

_FROM_TEXT: dict[str, tuple[type, Callable[[str], Any]]] = {
    "float": (float, float),
    "datetime": (dt.datetime, dt.datetime.fromisoformat),
    "date": (dt.date, dt.date.fromisoformat),
    "time": (dt.time, dt.time.fromisoformat),
    "decimal": (Decimal, Decimal),
}


class UnknownTagError(ValueError):
    """A stored value's type is none that this version writes."""


def encode(value: Any) -> Any:
    """A value as plain JSON. Raises `TypeError` for one that cannot be stored."""
    if isinstance(value, np.ndarray):
        return {"array": _encode_array(value)}
    if hasattr(value, "to_list"):  # a Series or an Index, such as a frame's `columns`
        value = value.to_list()
    if isinstance(value, set | frozenset):
        return {"set": sorted(map(encode, value), key=repr)}
    if isinstance(value, np.datetime64 | np.timedelta64) and isinstance(value.item(), int):
        value = value.astype(f"{value.dtype.kind}8[us]")  # Python has no nanoseconds.
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, dt.datetime) and value != value:  # pandas' NaT
        return None
    if value is None or isinstance(value, str | int) or (isinstance(value, float) and math.isfinite(value)):
        return value
    if isinstance(value, list | range):
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"tuple": [encode(item) for item in value]}
    if isinstance(value, Mapping):
        return {"dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, bytes):
        return {"bytes": value.hex()}
    if isinstance(value, dt.timedelta):
        return {"microseconds": value // dt.timedelta(microseconds=1)}
    for tag, (kind, _) in _FROM_TEXT.items():
        if isinstance(value, kind):
            return {tag: str(value)}
    raise TypeError(f"a {type(value).__name__} cannot be stored")


def decode(stored: Any) -> Any:
    if isinstance(stored, list):
        return [decode(item) for item in stored]
    if not isinstance(stored, dict):
        return stored
    ((tag, plain),) = stored.items()
    match tag:
        case "array":
            return _decode_array(*plain)
        case "tuple":
            return tuple(map(decode, plain))
        case "set":
            return set(map(decode, plain))
        case "dict":
            return {decode(key): decode(item) for key, item in plain}
        case "bytes":
            return bytes.fromhex(plain)
        case "microseconds":
            return dt.timedelta(microseconds=plain)
    if tag not in _FROM_TEXT:
        raise UnknownTagError(tag)
    return _FROM_TEXT[tag][1](plain)


def _encode_array(array: np.ndarray) -> list[Any]:
    dtype = {"U": "str", "T": "object", "S": "bytes"}.get(array.dtype.kind, array.dtype.name)
    if not _DTYPE.fullmatch(dtype):
        raise TypeError(f"an array of {dtype} cannot be stored")
    items = array.astype(np.int64) if array.dtype.kind in "mM" else array
    return [dtype, list(array.shape), encode(items.ravel().tolist())]


def _decode_array(dtype: str, shape: list[int], items: list[Any]) -> np.ndarray:
    if not _DTYPE.fullmatch(dtype):
        raise ValueError(dtype)
    values = decode(items)
    return (np.fromiter(values, object) if dtype == "object" else np.array(values, dtype)).reshape(shape)
