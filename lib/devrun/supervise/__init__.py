"""Process trees, clocks and output. Knows nothing of Tenstorrent."""
