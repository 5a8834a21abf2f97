"""A plain ttnn script. It checks nothing itself."""

import torch

from ops import negate

import ttnn

torch.manual_seed(0)
device = ttnn.open_device(device_id=0)
x = ttnn.from_torch(torch.randn(32, 96).bfloat16(), layout=ttnn.TILE_LAYOUT, device=device)
x = ttnn.add(x, x)
x = negate(x)
x = ttnn.add(x, x)
print(ttnn.to_torch(x).sum())
ttnn.close_device(device)
