"""A call in words, and as a script with its inputs.

A process that hangs can save nothing, so both files are written before every call. The supervisor keeps those of a
call that went wrong.
"""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import torch

from devrun.opcheck.hook import OwnOperation, TtnnCall, is_on_device
from devrun.opcheck.host import Snapshot, tensors_among
from devrun.opcheck.own import USERS_MODELS
from devrun.opcheck.source import SourceWriter
from devrun.wire.events import CALLS_VARIABLE

import ttnn

MOST_BYTES = 1 << 30
_PROCESS = os.urandom(4).hex()
"""A long command may use a process id twice, and a fork keeps this."""
_LINE_LENGTH = 120
_SCRIPT = '''"""One call of {name}, on the inputs that it had in the run. Exits with 1 if it is wrong."""

{imports}from pathlib import Path

import torch

from devrun.opcheck.checker import must_be_right

import ttnn
{preface}
saved = torch.load(Path(__file__).with_suffix(".pt"), weights_only=True)
{opening}
try:
{inputs}
    with must_be_right():
{call}
finally:
    ttnn.close_{kind}(device)
'''


def described(call: TtnnCall) -> str:
    """Such as `bfloat16[32, 64] tile DRAM, dim=-1`."""
    tensors = {key: _in_words(tensor) for key, tensor in tensors_among(call.operands).items()}
    writer = SourceWriter(tensors)
    text = ", ".join(writer.arguments(call.arguments, call.keywords))
    return text + f" where ... is {', '.join(writer.unwritten)}" * bool(writer.unwritten)


def _in_words(tensor: Any) -> str:
    place = "host"
    if is_on_device(tensor):
        config = tensor.memory_config()
        place = config.buffer_type.name + f" {config.memory_layout.name.lower()}" * config.is_sharded()
    return f"{tensor.dtype.name.lower()}{list(tensor.shape)} {tensor.layout.name.lower()} {place}"


def save(call: TtnnCall, inputs: Mapping[int, Snapshot], device: Any, label: str) -> tuple[str | None, int]:
    """Returns the stem of the two files, if any, and the length of the inputs. A full disk costs only the files.

    They replace the last ones of that label. Writing over a file is several times as fast as filling a new one.
    """
    folder, shards = os.environ.get(CALLS_VARIABLE), [snapshot.shards for snapshot in inputs.values()]
    if not folder or sum(shard.nbytes for each in shards for shard in each) > MOST_BYTES:
        return None, 0
    stem = f"{_PROCESS}-{os.getpid()}-{label}"
    path = Path(folder, f"{stem}.pt")
    try:
        path.parent.mkdir(exist_ok=True)
        with _overwriting(path.with_suffix(".py")) as file:
            file.truncate(file.write(script(call, inputs, device).encode()))
        with _overwriting(path) as file:
            values = [torch.cat(each) if len(each) > 1 else each[0] for each in shards]
            # The older format has no checksum, which would take longer than the rest.
            torch.save(values, file, _use_new_zipfile_serialization=False)
            return stem, file.tell()
    except (OSError, RuntimeError):
        with contextlib.suppress(OSError):
            path.unlink()
        return None, 0


def _overwriting(path: Path) -> BinaryIO:
    return os.fdopen(os.open(path, os.O_RDWR | os.O_CREAT, 0o666), "r+b", buffering=0)


def script(call: TtnnCall, inputs: Mapping[int, Snapshot], device: Any) -> str:
    tensors = tensors_among(call.operands)
    names = {key: f"input{position}" for position, key in enumerate(tensors)}
    writer, is_mesh = SourceWriter(names), device.get_num_devices() > 1
    uploads = [
        _statement(f"    {names[key]} = ttnn.from_torch", [f"saved[{position}]", *_upload(writer, tensor, inputs[key])])
        + f"  # {list(tensor.shape)}"
        for position, (key, tensor) in enumerate(tensors.items())
    ]
    statement = _statement(f"        {call.name}", writer.arguments(call.arguments, call.keywords))
    preface = _import_of(own) if (own := _users_function(call)) else ""
    if writer.unwritten:
        preface += "".join(f"\n# {' '.join(each.split())}" for each in dict.fromkeys(writer.unwritten))
        preface += '\nsys.exit("Write the values above in place of each ... below, and remove this line.")\n'
    return _SCRIPT.format(
        name=call.name,
        imports="import sys\n" * bool(preface),
        preface=preface,
        opening=_opening(device, is_mesh),
        inputs="\n".join(uploads),
        call=statement,
        kind="mesh_device" if is_mesh else "device",
    )


def _upload(writer: SourceWriter, tensor: Any, snapshot: Snapshot) -> list[str]:
    options = {"dtype": tensor.dtype, "layout": tensor.layout}
    if snapshot.tiled and list(tensor.tile.tile_shape) != [ttnn.TILE_SIZE] * 2:
        options["tile"] = tensor.tile
    if is_on_device(tensor):
        options["device"] = tensor.device()
        if tensor.memory_config() != ttnn.DRAM_MEMORY_CONFIG:
            options["memory_config"] = tensor.memory_config()
    mapper = ["mesh_mapper=ttnn.ShardTensorToMesh(device, dim=0)"] * (len(snapshot.shards) > 1)
    return [*writer.arguments([], options), *mapper]


def _opening(device: Any, is_mesh: bool) -> str:
    small = ttnn.get_memory_view(device, ttnn.BufferType.L1_SMALL).total_bytes_per_bank
    options = f", l1_small_size={small}" * bool(small)
    if not is_mesh:
        return f"device = ttnn.open_device(device_id=0{options})"
    fabric = ""
    if hasattr(ttnn, "get_fabric_config"):
        fabric = f"ttnn.set_fabric_config(ttnn.FabricConfig.{ttnn.get_fabric_config().name})\n"
    return f"{fabric}device = ttnn.open_mesh_device(ttnn.MeshShape{tuple(device.shape)}{options})"


def _users_function(call: TtnnCall) -> Any:
    """What the script must import, so that the op or its entry exists."""
    if isinstance(call.operation, OwnOperation):
        return call.operation.function
    return USERS_MODELS.get(call.name)


def _import_of(function: Any) -> str:
    module = sys.modules[function.__module__]
    if module.__name__ == "__main__" or "<locals>" in function.__qualname__:
        return f'\nsys.exit("Put {function.__name__} into a module, import it here, and remove this line.")\n'
    file = Path(module.__file__ or "").absolute()
    root = file.parents[module.__name__.count(".") + (file.stem == "__init__")]
    return f"\nsys.path.append({str(root)!r})\nimport {module.__name__}\n"


def _statement(start: str, arguments: list[str]) -> str:
    line = f"{start}({', '.join(arguments)})"
    indent = " " * (len(start) - len(start.lstrip()))
    if len(line) <= _LINE_LENGTH:
        return line
    return "\n".join([f"{start}(", *(f"{indent}    {each}," for each in arguments), f"{indent})"])
