"""The child's side of devrun runs in the user's Python, which may have nothing but ttnn, torch and numpy.

The rules between devrun's own packages are import-linter's, in pyproject.toml.
"""

import sys

import grimp
import pytest

ALLOWED = {
    "wire": set(),
    "pytest_plugin": {"pytest", "numpy", "torch", "functorch", "ttnn"},
    "reference": {"numpy", "torch"},
    **dict.fromkeys(
        ("probe", "ops", "opcheck", "emu"), frozenset({"numpy", "torch", "functorch", "ttnn"})
    ),  # torch ships functorch
}


@pytest.mark.parametrize("package", ALLOWED)
def test_imports_only_the_standard_library_and_what_it_may(package):
    graph = grimp.build_graph("devrun", include_external_packages=True, cache_dir=None)
    modules = graph.find_descendants(f"devrun.{package}") | {f"devrun.{package}"}
    imported = {name.partition(".")[0] for module in modules for name in graph.find_upstream_modules(module)}
    assert "devrun" in imported
    assert imported - {"devrun", *sys.stdlib_module_names} <= ALLOWED[package]
