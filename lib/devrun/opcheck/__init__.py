"""The hook on ttnn calls, and the check of each op that listens to it."""

from devrun.emu.fallback import offer_emulation

offer_emulation()

# Before any module of this package: under --check-ops, the import of ttnn ends by importing them itself.
import ttnn  # noqa: E402, F401
