"""A batch of images on the device, in the form that ttnn's convolution and pooling take."""

from dataclasses import dataclass

import ttnn


@dataclass(frozen=True)
class FeatureMap:
    """`tensor` has one row for each pixel: its shape is [1, 1, batch * height * width, channels]."""

    tensor: ttnn.Tensor
    batch: int
    height: int
    width: int
    channels: int

    def __post_init__(self) -> None:
        expected = (1, 1, self.batch * self.height * self.width, self.channels)
        if tuple(self.tensor.shape) != expected or min(self.batch, self.height, self.width, self.channels) < 1:
            raise ValueError(
                f"a feature map of batch {self.batch}, {self.height}x{self.width} and {self.channels} channels needs "
                f"positive sizes and a tensor of shape {list(expected)}, not {list(self.tensor.shape)}"
            )

    def deallocate(self) -> None:
        ttnn.deallocate(self.tensor)
