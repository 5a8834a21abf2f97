"""The arguments of a ttnn call, as Python that makes them again."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

import ttnn

_POSITIONAL: dict[str, Callable[[Any], list[Any]]] = {
    "CoreCoord": lambda core: [core.x, core.y],
    "CoreRange": lambda cores: [cores.start, cores.end],
    "CoreRangeSet": lambda cores: [list(cores.ranges())],
    "MemoryConfig": lambda config: [config.memory_layout, config.buffer_type, *filter(None, [config.shard_spec])],
    "MeshShape": list,
    "Shape": lambda shape: [list(shape)],
    "ShardSpec": lambda spec: [spec.grid, list(spec.shape), spec.orientation],
    "Tile": lambda tile: [list(tile.tile_shape)],
    "UnaryWithParam": lambda unary: [unary.op_type, *unary.params],
}
"""Other classes take by keyword the attributes that can be set."""
_SHORT_NAMES = (
    *("bfloat16", "bfloat8_b", "bfloat4_b", "float32", "int32", "uint32", "uint16", "uint8"),
    *("TILE_LAYOUT", "ROW_MAJOR_LAYOUT", "DRAM_MEMORY_CONFIG", "L1_MEMORY_CONFIG"),
)
_SHORT_NAMED = {name: getattr(ttnn, name) for name in _SHORT_NAMES if name in vars(ttnn)}


class SourceWriter:
    def __init__(self, tensors: Mapping[int, str]) -> None:
        """`tensors` is what to write for each ttnn tensor, by its `id`."""
        self._tensors = tensors
        self.unwritten: list[str] = []
        """The values that ttnn does not show enough of, as it prints them. They are written as `...`."""

    def arguments(self, arguments: Any, keywords: Mapping[str, Any]) -> list[str]:
        return [*map(self.expression, arguments), *(f"{name}={self.expression(v)}" for name, v in keywords.items())]

    def expression(self, value: Any) -> str:
        if isinstance(value, ttnn.Tensor):
            return self._tensors[id(value)]
        if isinstance(value, ttnn.MeshDevice):
            return "device"
        if type(value) in (list, tuple):
            items = ", ".join(map(self.expression, value))
            return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
        if isinstance(value, float):
            return repr(float(value)) if math.isfinite(value) else f'float("{value}")'
        if value is None or value is ... or type(value) in (bool, int, str, slice):
            return repr(value)
        if isinstance(value, torch.Size | np.generic):
            return self.expression(value.item() if isinstance(value, np.generic) else tuple(value))
        return self._of_ttnn(value)

    def _of_ttnn(self, value: Any) -> str:
        kind = type(value)
        for name, known in _SHORT_NAMED.items():
            if type(known) is kind and known == value:
                return f"ttnn.{name}"
        try:
            for text in self._spellings(value):
                if _type_made_by(text) is kind:
                    return text
        except (AttributeError, TypeError, KeyError):
            pass
        self.unwritten.append(kind.__name__ if " object at 0x" in repr(value) else repr(value))
        return "..."

    def _spellings(self, value: Any) -> Iterator[str]:
        name = type(value).__name__
        if hasattr(type(value), "__members__"):
            yield f"ttnn.{name}.{value.name}"
        elif parts := _POSITIONAL.get(name):
            yield f"ttnn.{name}({', '.join(self.arguments(parts(value), {}))})"
        else:
            keywords = _keywords(value)
            # Older releases must be given some that are None.
            for given in ({key: each for key, each in keywords.items() if each is not None}, keywords):
                yield f"ttnn.{name}({', '.join(self.arguments([], given))})"


def _keywords(value: Any) -> dict[str, Any]:
    if type(value).__name__ == "CoreGrid":
        return {"x": value.x, "y": value.y}
    kind: type = type(value)
    defaults = _defaults(kind)
    if not defaults:
        raise TypeError("it has nothing to read")
    given = {name: getattr(value, name) for name in defaults}
    return {name: each for name, each in given.items() if str(each) != defaults[name]}


@functools.cache
def _defaults(kind: type) -> dict[str, str | None]:
    """The attributes that can be set, each with its default as text, if the class has defaults for all."""
    if getattr(ttnn, kind.__name__, None) is not kind:
        return {}
    if dataclasses.is_dataclass(kind):
        names = [field.name for field in dataclasses.fields(kind)]
    else:
        names = [name for name in dir(kind) if getattr(getattr(kind, name), "fset", None)]
    try:
        usual = kind()
    except TypeError:
        return dict.fromkeys(names)
    return {name: str(getattr(usual, name)) for name in names}


@functools.lru_cache(maxsize=1024)
def _type_made_by(text: str) -> type | None:
    try:
        return type(eval(text, {"ttnn": ttnn}))
    except Exception:
        return None
