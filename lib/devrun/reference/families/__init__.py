"""The entries, by family. Importing a module registers its ops."""

from devrun.reference.families import (  # noqa: F401
    attention,
    binary,
    caches,
    heads,
    matmul,
    movement,
    normalization,
    reduction,
    unary,
    windows,
)
