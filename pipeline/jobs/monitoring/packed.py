"""What a monitor keeps of its models, with no Python object for any valve."""

import zlib
from array import array
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from pipeline.engine.model import Validation, ValveModel, Watch
from pipeline.method.models.relation import Remainder
from pipeline.method.signals.layout import Layout, Tag
from pipeline.roles import server_name
from pipeline.store import model_format

_UNREAD, _NO_REMAINDER = Validation(), Remainder()


class PackedModels(Sequence[ValveModel]):
    """They lack what only people read, and the remainders, which the engine's arrays hold."""

    def __init__(self) -> None:
        self._packed, self._ends = bytearray(), array("q", [0])
        self._words = b""  # the first model, whose names of fields all the others repeat

    def keep(self, model: ValveModel) -> ValveModel:
        """Add a model, and give it back whole."""
        watches = tuple(map(_lean, model.watches))
        data = model_format.encode(replace(model, watches=watches, left_out=()))
        self._words = self._words or data
        packer = zlib.compressobj(zlib.Z_BEST_SPEED, zdict=self._words)
        self._packed += packer.compress(data) + packer.flush()
        self._ends.append(len(self._packed))
        return model

    def __getitem__(self, valve: Any) -> Any:
        packed = self._packed[self._ends[valve] : self._ends[valve + 1]]
        return model_format.decode(zlib.decompressobj(zdict=self._words).decompress(packed))

    def __len__(self) -> int:
        return len(self._ends) - 1


class TagNames:
    """The names that a source may have for each channel. The first is today's."""

    def __init__(self, layouts: Sequence[Layout]) -> None:
        names = (_names(layout, tag) for layout in layouts for tag in layout.tags)
        self._names = pa.array(names, pa.list_(pa.string()))

    def of(self, channel: int) -> list[str]:
        names: list[str] = self._names[channel].as_py()
        return names

    def each(self) -> list[list[str]]:
        names: list[list[str]] = self._names.to_pylist()
        return names

    def wanted(self) -> set[str]:
        return set(self._names.flatten().to_pylist())


def _lean(watch: Watch) -> Watch:
    relation = replace(watch.relation, remainder=_NO_REMAINDER)
    return replace(watch, relation=relation, validation=_UNREAD)


def _names(layout: Layout, tag: Tag) -> list[str]:
    valves = layout.valve, *layout.former_names
    return [*(server_name(valve, tag.role, tag.name) for valve in valves), *tag.aliases]
