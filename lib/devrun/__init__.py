"""A bring-up probe runner with a hang protocol for Tenstorrent cards."""

__version__ = "0.2.0"
