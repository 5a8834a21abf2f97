"""`aten.index.Tensor` on the device, which must be exact, called directly and through `torch.compile`.

bin/devrun -t 600 -- env TT_METAL_WATCHER=2 python -u probes/probe_index.py --small
bin/devrun -t 900 -- python -u probes/probe_index.py --json logs/index/probe_index.json
"""

from argparse import Namespace
from typing import Any

import torch

from devrun.ops import IndexTensor
from devrun.probe import Baseline, Case, Check, Comparison, Input, Outcome, Probe, Trial, compare, integers

import ttnn


class Lookup(torch.nn.Module):
    def forward(self, table: torch.Tensor, *indices: torch.Tensor) -> torch.Tensor:
        return table[indices]


class RelativePositionBias(torch.nn.Module):
    """[heads, tokens, tokens] from a table with a row for each offset between two tokens."""

    def forward(self, table: torch.Tensor, offsets: torch.Tensor) -> torch.Tensor:
        tokens = round(len(offsets) ** 0.5)
        return table[offsets].view(tokens, tokens, -1).permute(2, 0, 1).contiguous()


def beit_offsets(side: int) -> torch.Tensor:
    """For each pair among a class token and side x side patches. The table's last three rows serve the class token."""
    patches, span = torch.arange(side * side), 2 * side - 1
    places = patches // side * span + patches % side
    offsets = torch.full((len(patches) + 1,) * 2, span**2)
    offsets[1:, 1:] = places[:, None] - places + span**2 // 2
    offsets[:, 0], offsets[0, 0] = span**2 + 1, span**2 + 2
    return offsets.flatten()


def cases(args: Namespace) -> list[Case]:
    if not args.list:
        import devrun.ops.index_backend  # noqa: F401 - it takes seconds, which are better spent before the card is open
    generator = torch.Generator().manual_seed(args.seed)

    def draw(size: int, *shape: int) -> torch.Tensor:
        return torch.randint(-size, size, shape, generator=generator)

    def case(kind: str, table: list[int], dtype: str, *indices: Any, module: Any = None) -> Case:
        shapes = [None if index is None else list(index.shape) for index in indices]
        name = f"{kind}-{'x'.join(map(str, table))}-{dtype}"
        return {"case": name, "table": table, "dtype": dtype, "indices": shapes, "_indices": indices, "_module": module}

    side, count, a, b = (2, 40, 2, 5) if args.small else (14, 38809, 40, 100)
    bias_table = [(2 * side - 1) ** 2 + 3, 12]
    return [
        case("pair", [3, 4, 5], "float32", torch.tensor([[0, 1, 1]]), torch.tensor([[2, 1, 2]]), module=Lookup()),
        case("random", [732, 12], "float32", draw(732, count), module=Lookup()),
        case("bias", bias_table, "float32", beit_offsets(side), module=RelativePositionBias()),
        case("bias", bias_table, "bfloat16", beit_offsets(side), module=RelativePositionBias()),
        case("broadcast", [a, 7, 9, 20], "int32", None, draw(7, 3, 1), draw(9, b)),
        case("separated", [6, a, 40], "float32", draw(6, 2, b), None, draw(40, b)),
        case("columns", [a, 300], "bfloat16", None, draw(300, count // 10)),
    ]


SPACE = {
    "rows": range(1, 257),
    "columns": range(1, 257),
    "count": range(1, 257),
    "along": ["rows", "columns", "both"],
    "dtype": ["bfloat16", "float32", "int32"],
}


def of_the_space(case: Case) -> Case:
    generator, table = torch.Generator().manual_seed(0), [case["rows"], case["columns"]]
    rows, columns = (torch.randint(-size, size, [case["count"]], generator=generator) for size in table)
    indices = {"rows": [rows], "columns": [None, columns], "both": [rows, columns]}[case["along"]]
    return case | {"table": table, "_indices": indices, "_module": None}


def setup(device: Any, case: Case) -> Trial:
    case = of_the_space(case) if "along" in case else case
    indices, dtype = case["_indices"], getattr(ttnn, case["dtype"])
    index = IndexTensor(case["table"], indices)

    def on_host(table: ttnn.Tensor) -> ttnn.Tensor:
        return ttnn.from_torch(torch.ops.aten.index.Tensor(ttnn.to_torch(table), list(indices)), dtype=dtype)

    def compiled(outcome: Outcome) -> Comparison | str:
        from devrun.ops.index_backend import IndexBackend

        backend, module = IndexBackend(device), case["_module"]
        table = torch.tensor(outcome.values[0], dtype=getattr(torch, case["dtype"]))
        torch.compiler.reset()
        result = torch.compile(module, backend=backend, fullgraph=True)(table, *indices)
        backend.release()
        return compare(result, module(table, *indices)) if backend.device_calls else "nothing ran on the device"

    return Trial(
        inputs=[Input(case["table"], dtype, values=integers(-(2**31), 2**31) if dtype == ttnn.int32 else None)],
        kernel=index,
        model=index.exact,
        baselines={"torch": Baseline(on_host, host=True, must_equal=True)},
        checks={"compiled": Check(compiled)} if case["_module"] else {},
        release=index.release,
    )


if __name__ == "__main__":
    Probe(cases, setup, space=SPACE).main()
