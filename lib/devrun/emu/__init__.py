"""A small, strict host implementation of the ttnn calls that devrun's ops and harness use.

`devrun.emu.api` is what `import ttnn` gives on the emu target.
"""
