"""What gather.cpp does, for the emulation."""

import functools

import torch

_BFLOAT8 = 2
_SIDE, _FACE_SIDE, _NONE = 32, 16, -1


def emulate(pages: list[torch.Tensor], compile_time_args: list[int], common_runtime_args: list[int]) -> None:
    source, row_pages, column_pages, result = pages
    page_bits, taps, bands, width = common_runtime_args[5:9]
    lists = column_pages.view(-1, -(-width // _SIDE) * _SIDE, 2)

    def pick(rows: torch.Tensor) -> torch.Tensor:
        row_address, row_group, which = rows.reshape(-1, 3, 1).unbind(1)
        column_address, column_group = lists[which[:, 0]].unbind(2)
        present = (row_group == column_group) & (row_group != _NONE)
        address = ((row_address + column_address).long() & 0xFFFFFFFF) * present
        return source[address >> page_bits, address & ((1 << page_bits) - 1)].masked_fill_(~present, 0)

    largest = functools.reduce(torch.maximum, map(pick, row_pages.view(bands, taps, _SIDE, 3).unbind(1)))
    faces = largest.view(bands, 2, _FACE_SIDE, -1, 2, _FACE_SIDE).permute(0, 3, 1, 4, 2, 5).reshape(-1, _FACE_SIDE)
    result.copy_((_in_bfloat8(faces) if compile_time_args[2] == _BFLOAT8 else faces).view(result.shape))


def _in_bfloat8(runs: torch.Tensor) -> torch.Tensor:
    runs = runs.double().masked_fill_(runs.abs() < torch.finfo(torch.float32).tiny, 0)
    step = torch.exp2(torch.frexp(runs.abs().amax(1, keepdim=True)).exponent.double() - 7)
    return (runs / step).round().clamp(-127, 127) * step
