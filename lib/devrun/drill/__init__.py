"""Kernels that hang or fault on purpose, and the judging of what devrun makes of them."""
