"""Calls that move or select values: exact, and a view where nothing has to move."""

import pytest
import torch

import ttnn

TILE, ROWS = ttnn.TILE_LAYOUT, ttnn.ROW_MAJOR_LAYOUT
both_layouts = pytest.mark.parametrize("layout", [TILE, ROWS], ids=["tile", "rows"])


def test_to_layout_there_and_back_pads_with_zero(put, randn, holds):
    values = randn(1, 1, 33, 20)
    tiled = ttnn.to_layout(put(values, layout=ROWS), TILE)
    whole = ttnn.reshape(tiled, tiled.padded_shape, tiled.padded_shape)
    holds(whole, torch.nn.functional.pad(values, (0, 12, 0, 31)))
    rows = ttnn.to_layout(tiled, ROWS)
    assert rows.layout == ROWS
    holds(rows, values)


def test_bfloat8_becomes_bfloat16_in_rows(put, holds):
    values = (torch.arange(1024.0) % 100).view(32, 32)
    rows = ttnn.to_layout(put(values, ttnn.bfloat8_b), ROWS)
    assert rows.dtype == ttnn.bfloat16
    holds(rows, values)


@pytest.mark.parametrize(
    "call",
    [
        pytest.param(lambda x: ttnn.to_layout(x, TILE), id="to_layout"),
        pytest.param(lambda x: ttnn.to_memory_config(x, ttnn.DRAM_MEMORY_CONFIG), id="to_memory_config"),
        pytest.param(lambda x: ttnn.slice(x, [0, 0, 0, 0], [1, 2, 32, 32]), id="slice"),
        pytest.param(lambda x: ttnn.concat([x], 1), id="concat"),
        pytest.param(lambda x: ttnn.pad(x, [(0, 0)] * 4, 0), id="pad"),
        pytest.param(lambda x: ttnn.permute(x, (0, 1, 2, 3)), id="permute"),
    ],
)
def test_a_call_with_nothing_to_do_shares_the_buffer(put, randn, call):
    tensor = put(randn(1, 2, 32, 32))
    assert call(tensor).buffer_address() == tensor.buffer_address()


@pytest.mark.parametrize(
    ("layout", "old", "new", "is_view"),
    [
        (ROWS, (1, 1, 6, 16), (2, 3, 16), True),
        (ROWS, (6, 16), (3, 32), False),
        (TILE, (1, 1, 64, 20), (2, -1, 20), True),
        (TILE, (2, 5, 20), (1, 2, 5, 20), True),
        (TILE, (1, 1, 10, 20), (1, 2, 5, 20), False),
    ],
)
def test_reshape_is_a_view_if_no_page_changes(put, randn, holds, layout, old, new, is_view):
    values = randn(*old)
    tensor = put(values, layout=layout)
    reshaped = ttnn.reshape(tensor, new)
    assert (reshaped.buffer_address() == tensor.buffer_address()) == is_view
    holds(reshaped, values.reshape(new))


def test_reshape_turns_data_into_padding_without_a_copy(put, randn, holds):
    values = randn(2, 32, 32)
    tensor = put(values)
    cropped = ttnn.reshape(tensor, ttnn.Shape([1, 1, 50, 3]), ttnn.Shape([1, 1, 64, 32]))
    assert cropped.buffer_address() == tensor.buffer_address()
    holds(cropped, values.view(1, 1, 64, 32)[..., :50, :3])


@both_layouts
def test_slice(put, randn, holds, layout):
    values = randn(1, 2, 40, 32)
    part = ttnn.slice(put(values, layout=layout), [0, 1, 3, 0], [1, 2, 36, 16])
    assert part.layout == layout
    holds(part, values[:, 1:, 3:36, :16])


def test_slice_in_steps(put, randn, holds):
    values = randn(1, 5, 6, 16)
    holds(ttnn.slice(put(values, layout=ROWS), [0, 0, 1, 0], [1, 5, 6, 16], [1, 2, 2, 1]), values[:, ::2, 1::2])


@both_layouts
def test_concat(put, randn, holds, layout):
    parts = [randn(1, 1, 5, 32), randn(1, 1, 7, 32)]
    holds(ttnn.concat([put(part, layout=layout) for part in parts], -2), torch.cat(parts, -2))


def test_concat_refuses_other_sizes(put, randn):
    with pytest.raises(RuntimeError):
        ttnn.concat([put(randn(1, 1, 32, 32)), put(randn(1, 1, 32, 64))], 2)


def test_pad_rows_on_both_sides(put, randn, holds):
    values = randn(1, 3, 4, 16)
    padded = ttnn.pad(put(values, layout=ROWS), [(0, 0), (1, 1), (2, 0), (0, 0)], -3.0)
    holds(padded, torch.nn.functional.pad(values, (0, 0, 2, 0, 1, 1), value=-3))


def test_pad_tiles_at_the_end_only(put, randn, holds):
    values = randn(1, 1, 32, 32)
    padded = ttnn.pad(put(values), [(0, 0), (0, 0), (0, 32), (0, 0)], -3.0)
    holds(padded, torch.nn.functional.pad(values, (0, 0, 0, 32), value=-3))
    with pytest.raises(RuntimeError, match="front padding"):
        ttnn.pad(put(values), [(0, 0), (0, 0), (32, 0), (0, 0)], 0.0)


def test_pad_inside_the_last_tile_shares_the_buffer(put, randn, holds):
    values = randn(1, 1, 20, 32)
    tensor = put(values)
    padded = ttnn.pad(tensor, [(0, 0), (0, 0), (0, 12), (0, 0)], 2.0)
    assert padded.buffer_address() == tensor.buffer_address()
    holds(padded, torch.nn.functional.pad(values, (0, 0, 0, 12), value=2))


def test_permute_and_transpose(put, randn, holds):
    values = randn(2, 3, 5, 33)
    holds(ttnn.permute(put(values), (1, 0, 2, 3)), values.permute(1, 0, 2, 3))
    holds(ttnn.transpose(put(values), -1, -2), values.mT)


def test_clone_makes_a_buffer_and_copy_fills_one(put, randn, holds):
    values = randn(32, 40)
    tensor, other = put(values), put(randn(32, 40))
    twin = ttnn.clone(tensor)
    assert twin.buffer_address() != tensor.buffer_address()
    holds(twin, values)
    ttnn.copy(tensor, other)
    holds(other, values)


@pytest.mark.parametrize(
    ("indices", "width", "table_layout", "layout"),
    [((2, 32), 64, TILE, None), ((1, 5), 16, ROWS, None), ((2, 5), 16, ROWS, TILE)],
)
def test_embedding(put, randn, holds, indices, width, table_layout, layout):
    table, chosen = randn(300, width), (torch.arange(indices[0] * indices[1]) * 37 + 257).view(indices) % 300
    rows = ttnn.embedding(put(chosen.int(), ttnn.uint32, ROWS), put(table, layout=table_layout), layout=layout)
    assert rows.layout == (layout or table_layout)
    holds(rows, table[chosen])


@pytest.mark.parametrize(("index_type", "table_type"), [(ttnn.uint32, ttnn.float32), (ttnn.int32, ttnn.bfloat16)])
def test_embedding_takes_unsigned_indices_and_a_bfloat16_table(put, randn, index_type, table_type):
    with pytest.raises(RuntimeError):
        ttnn.embedding(put(torch.zeros(1, 32).int(), index_type, ROWS), put(randn(8, 32), table_type, ROWS))


@pytest.mark.needs("grid_sample")
@pytest.mark.parametrize("align_corners", [False, True])
def test_grid_sample(put, randn, holds, align_corners):
    images, points = randn(2, 5, 6, 32), randn(2, 3, 4, 2).float()
    sampled = ttnn.grid_sample(put(images, layout=ROWS), put(points, layout=ROWS), align_corners=align_corners)
    assert (sampled.layout, sampled.dtype) == (ROWS, ttnn.bfloat16)

    def expected(x):
        first = x.float().permute(0, 3, 1, 2)
        return torch.nn.functional.grid_sample(first, points, align_corners=align_corners).permute(0, 2, 3, 1)

    holds(sampled, expected(images), atol=2**-5 * expected(images.abs()))


@pytest.mark.needs("grid_sample")
@pytest.mark.parametrize(("channels", "layout"), [(32, TILE), (20, ROWS)])
def test_grid_sample_takes_rows_of_whole_tile_widths(put, randn, channels, layout):
    with pytest.raises(RuntimeError):
        ttnn.grid_sample(put(randn(1, 32, 32, channels), layout=layout), put(randn(1, 3, 4, 2).float(), layout=ROWS))
