"""A model as bytes: MessagePack of `[FORMAT, model]`, with arrays as `[shape, doubles]`.

Only today's format is read, and only whole. Migrations alone know the older ones.
"""

import functools
import operator
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

import msgspec
import numpy as np

from pipeline.compiled import Array
from pipeline.engine.model import ValveModel
from pipeline.errors import FormatError

FORMAT = 2  # goes up with each release that changes a model's fields or their meaning


def encode(model: ValveModel) -> bytes:
    return _ENCODER.encode((FORMAT, model))


def decode(data: bytes) -> ValveModel:
    try:
        number, body = _ENVELOPE.decode(data)
        if number != FORMAT:
            raise FormatError(f"it is in format {number}, and this valvewatch reads {FORMAT}")
        _CHECKER.decode(body)
        return _DECODER.decode(body)
    except (msgspec.DecodeError, TypeError, ValueError) as error:
        raise FormatError(f"it is damaged ({error})") from error


def _strict(hint: Any) -> Any:
    """Mirror a type so that no field may be missing or unknown, as a dataclass would let it be."""
    if isinstance(hint, type) and is_dataclass(hint):
        hints = get_type_hints(hint)
        mirrored = [(field.name, _strict(hints[field.name])) for field in fields(hint)]
        return msgspec.defstruct(hint.__name__, mirrored, forbid_unknown_fields=True, gc=False)
    origin, parts = get_origin(hint), get_args(hint)
    if origin in (UnionType, Union):
        return functools.reduce(operator.or_, map(_strict, parts))
    if origin in (tuple, list, dict, Mapping):
        return origin[tuple(map(_strict, parts))]
    return tuple[list[int], memoryview] if hint == Array else hint


def _from_numpy(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.shape, value.astype("<f8").tobytes()


def _to_numpy(_: type, value: Any) -> Any:
    shape, data = value
    return np.ndarray(shape, "<f8", data) if data else _empty(*shape)


@functools.cache
def _empty(*shape: int) -> Any:
    """Most arrays of most models are empty, and a large fleet has many."""
    return np.ndarray(shape, "<f8", b"")


_DECODER = msgspec.msgpack.Decoder(ValveModel, dec_hook=_to_numpy)
_CHECKER = msgspec.msgpack.Decoder(_strict(ValveModel))
_ENVELOPE = msgspec.msgpack.Decoder(tuple[int, msgspec.Raw])
_ENCODER = msgspec.msgpack.Encoder(enc_hook=_from_numpy)
