"""What `import ttnn` gives on the emu target. A name that is not here is refused."""

# ruff: noqa: F401

from devrun.emu import host as _host
from devrun.emu import layers as _layers
from devrun.emu import movement as _movement
from devrun.emu import selection as _selection
from devrun.emu import strict as _strict
from devrun.emu.boards import Arch
from devrun.emu.collectives import all_gather, all_reduce, reduce_scatter
from devrun.emu.conv import Conv2dConfig, conv2d, prepare_conv_bias, prepare_conv_weights
from devrun.emu.device import (
    CoreCoord,
    MeshDevice,
    MeshShape,
    MeshTraceId,
    begin_trace_capture,
    end_trace_capture,
    execute_trace,
    get_memory_view,
    release_trace,
    synchronize_device,
)
from devrun.emu.distribution import ConcatMeshToTensor, ReplicateTensorToMesh, ShardTensor2dMesh, ShardTensorToMesh
from devrun.emu.elementwise import (
    UnaryOpType,
    add,
    add_,
    maximum,
    minimum,
    multiply,
    multiply_,
    subtract,
    subtract_,
    typecast,
)
from devrun.emu.gather import embedding, grid_sample
from devrun.emu.generic import (
    CBDescriptor,
    CBFormatDescriptor,
    KernelDescriptor,
    ProgramDescriptor,
    ReaderConfigDescriptor,
    WriterConfigDescriptor,
    generic_op,
)
from devrun.emu.graph import graph
from devrun.emu.matmul import (
    MathFidelity,
    MatmulMultiCoreReuseMultiCastProgramConfig,
    MatmulMultiCoreReuseProgramConfig,
    WormholeComputeKernelConfig,
    init_device_compute_kernel_config,
    linear,
    matmul,
)
from devrun.emu.movement import (
    clone,
    concat,
    copy,
    interleaved_to_sharded,
    pad,
    permute,
    reallocate,
    reshape,
    reshard,
    sharded_to_interleaved,
    slice,
    squeeze,
    tilize,
    tilize_with_val_padding,
    to_layout,
    to_memory_config,
    transpose,
    unsqueeze,
    unsqueeze_to_4D,
    untilize,
)
from devrun.emu.opening import (
    DispatchCoreConfig,
    DispatchCoreType,
    FabricConfig,
    close_device,
    close_mesh_device,
    get_num_devices,
    open_device,
    open_mesh_device,
    set_fabric_config,
)
from devrun.emu.pool import avg_pool2d, max_pool2d
from devrun.emu.selection import bitcast, moreh_getitem
from devrun.emu.sharding import (
    CoreGrid,
    CoreRange,
    CoreRangeSet,
    ShardOrientation,
    ShardSpec,
    ShardStrategy,
    create_sharded_memory_config,
    num_cores_to_corerangeset,
)
from devrun.emu.spec import (
    DRAM_MEMORY_CONFIG,
    L1_MEMORY_CONFIG,
    TILE_SIZE,
    BufferType,
    DataType,
    Layout,
    MemoryConfig,
    Shape,
    StorageType,
    TensorMemoryLayout,
    Tile,
)
from devrun.emu.tensor import Tensor
from devrun.emu.transfer import (
    copy_host_to_device_tensor,
    deallocate,
    empty,
    from_device,
    from_torch,
    full,
    get_device_tensors,
    is_tensor_storage_on_device,
    ones,
    to_device,
    to_torch,
    zeros,
)

IS_EMULATION = True
globals().update(_host.NAMES)

Device = MeshDevice
ROW_MAJOR_LAYOUT = Layout.ROW_MAJOR
TILE_LAYOUT = Layout.TILE
bfloat16 = DataType.BFLOAT16
bfloat8_b = DataType.BFLOAT8_B
float32 = DataType.FLOAT32
int32 = DataType.INT32
uint32 = DataType.UINT32
mul = multiply
sub = subtract
mul_ = multiply_
sub_ = subtract_
div, clip, swish = (_layers.OPERATIONS[_name] for _name in ("divide", "clamp", "silu"))
transformer = _strict.Namespace("transformer")
experimental = _strict.Namespace("experimental", view=_selection.view)

for _name, _operation in _layers.OPERATIONS.items():
    _owner, _, _member = _name.rpartition(".")
    (vars(globals()[_owner]) if _owner else globals())[_member] = _operation

# As in ttnn, the operators are given to the class once the operations exist.
_OPERATORS = {"add": add, "radd": add, "sub": subtract, "mul": multiply, "rmul": multiply, "truediv": div}
_OPERATORS |= {"matmul": matmul, "getitem": _movement.index}
_OPERATORS |= {_name: _layers.OPERATIONS[_name] for _name in ("lt", "le", "gt", "ge")}
for _name, _operation in _OPERATORS.items():
    setattr(Tensor, f"__{_name}__", _operation)


def __getattr__(name: str) -> object:
    return _strict.unknown_attribute("ttnn", name, globals())
