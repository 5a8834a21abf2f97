from support.emulation import device  # noqa: F401
