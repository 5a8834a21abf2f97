"""Gives a repro.py of --check-ops a space: `python -m devrun.probe.one_call repro.py [--params JSON]`.

The script opens its device and uploads its inputs as ever. Its call is then made on corners cut from those inputs.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import math
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from devrun.errors import UserError
from devrun.opcheck import checker, hook
from devrun.opcheck.host import Snapshot, device_of, tensors_among
from devrun.probe.cases import parameters
from devrun.probe.declaration import Case
from devrun.probe.device import Device, describe
from devrun.probe.output import Output, send_native_output_to_stderr
from devrun.probe.runtime import Runtime
from devrun.probe.scorecard import Scorecard
from devrun.probe.session import is_a_refusal
from devrun.probe.space import DeclaredSpace, HuntLink, from_params
from devrun.wire.rows import Status
from devrun.wire.selection import Selection

import ttnn

_IMAGE = (("batch_size",), ("input_h", "input_height"), ("input_w", "input_width"))
"""Keywords whose product is one dimension of a feature map."""
_CHANNELS = ("channels", "in_channels", "out_channels")


class ResizedCall:
    """Dimensions that must agree are one parameter, named after the first of them, such as `input0_dim3`."""

    def __init__(self, call: hook.TtnnCall) -> None:
        self.call, self.sizes = call, dict[str, int]()
        self._tensors = tensors_among(call.operands)
        self._values = {key: Snapshot.of(tensor).shards[0] for key, tensor in self._tensors.items()}
        image = [name for names in _IMAGE for name in names if name in call.keywords]
        self._image = image if len(image) == len(_IMAGE) else []
        self.sizes |= {name: call.keywords[name] for name in self._image}
        self._names: dict[int, list[str | None]] = {}
        self._keywords = {name: name for name in self._image}
        for position, (key, values) in enumerate(self._values.items()):
            self._names[key] = [self._name(position, dim, tuple(values.shape)) for dim in range(values.dim())]
        for name in (name for name in _CHANNELS if name in call.keywords):
            same = [
                each for each, size in self.sizes.items() if size == call.keywords[name] and each not in self._image
            ]
            self._keywords |= {name: same[0]} if same else {}

    def make(self, case: Case) -> None:
        """Every argument but the sizes is as it was."""
        cut = {key: self._upload(key, case) for key in self._tensors}

        def replaced(value: Any) -> Any:
            return type(value)(map(replaced, value)) if type(value) in (list, tuple) else cut.get(id(value), value)

        keywords = {name: replaced(value) for name, value in self.call.keywords.items()}
        keywords |= {keyword: case[name] for keyword, name in self._keywords.items()}
        self.call.operation(*replaced(self.call.arguments), **keywords)

    def _name(self, position: int, dim: int, shape: tuple[int, ...]) -> str | None:
        size, from_end = shape[dim], dim - len(shape)
        if (
            self._image
            and not position
            and from_end == -2
            and size == math.prod(map(self.sizes.__getitem__, self._image))
        ):
            return ""
        if size == 1 or ("embedding" in self.call.name and position and from_end == -2):  # the indices need every row
            return None
        is_product = position == 1 and self.call.name in ("ttnn.matmul", "ttnn.linear") and from_end >= -2
        earlier = [(index - len(names), name) for names in self._names.values() for index, name in enumerate(names)]
        alike = [(place, name) for place, name in reversed(earlier) if name and self.sizes[name] == size]
        wanted = -1 if is_product else from_end
        if alike and not (is_product and from_end == -1):
            return min(alike, key=lambda each: each[0] != wanted)[1]
        self.sizes[name := f"input{position}_dim{dim}"] = size
        return name

    def _upload(self, key: int, case: Case) -> Any:
        tensor, values = self._tensors[key], self._values[key]
        for dim, name in enumerate(self._names[key]):
            if name == "":
                image = values.unflatten(dim, [self.sizes[each] for each in self._image])
                for offset, each in enumerate(self._image):
                    image = image.narrow(dim + offset, 0, case[each])
                values = image.flatten(dim, dim + len(_IMAGE) - 1)
            elif name:
                values = values.narrow(dim, 0, case[name])
        place = (
            {"device": tensor.device(), "memory_config": tensor.memory_config()} if hook.is_on_device(tensor) else {}
        )
        return ttnn.from_torch(values.contiguous(), dtype=tensor.dtype, layout=tensor.layout, **place)


def _run_cases(resized: ResizedCall, params: list[str] | None, output: Output) -> None:
    device = Device(device_of(resized.call), Runtime.current())
    if device.handle.get_num_devices() > 1:
        raise UserError("a call on a mesh cannot be given other shapes")
    space = DeclaredSpace({name: range(1, size + 1) for name, size in resized.sizes.items()})
    address = (Selection.given() or Selection()).hunt
    hunt = HuntLink(address, space, is_mesh=False, first=[resized.sizes]) if address else None
    for name, case in hunt or from_params(params or [json.dumps(resized.sizes)], space):
        identity = {"probe": resized.call.name, "case": name, "target": device.runtime.value}
        scorecard, is_refused = Scorecard(identity, parameters(case)), False
        output.begin(name, parameters(case))
        try:
            with checker.checking() as tally:
                resized.make(case)
            if is_refused := not (tally.first_wrong or (tally.judged and not tally.not_judged)):
                scorecard.end(Status.ERROR, str(tally))
            else:
                scorecard.judge("op", str(tally) if tally.first_wrong else None)
        except Exception as error:
            traceback.print_exc()
            scorecard.end(Status.ERROR, describe(error))
            is_refused = is_a_refusal(error, "first call")
        output.publish(row := scorecard.row())
        if not device.answers():
            raise UserError(f"the device no longer answers after {name}")
        if hunt:
            hunt.answer(row, is_refused=is_refused)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("script")
    parser.add_argument("--params", action="append", metavar="JSON", help="the sizes (default: those that it had)")
    parser.add_argument("--no-time", action="store_true", help="it is never timed")
    options, output, calls = parser.parse_args(), Output("repro", None), list[hook.TtnnCall]()

    def note(call: hook.TtnnCall, _: Callable[[], Any]) -> None:
        calls.append(call)

    @contextlib.contextmanager
    def in_other_sizes() -> Iterator[None]:
        with hook.listening(note):
            yield
        _run_cases(ResizedCall(calls[-1]), options.params, output)

    if Runtime.current() is not Runtime.EMU:
        send_native_output_to_stderr()
    checker.must_be_right = in_other_sizes
    try:
        runpy.run_path(options.script, run_name="__main__")
    except UserError as error:
        output.trouble = str(error)
    return int(not output.finish())


if __name__ == "__main__":
    sys.exit(main())
