"""How many of the op calls in a folder of Python models have an entry in the reference.

    bin/devrun --target dry -- python benchmarks/op_coverage.py TT_METAL/models/demos

A call counts once for each place where it is written as `ttnn.NAME(...)`. Real ttnn says which names are ops. Tests are
left out, and so are the transfers and allocations, which `--check-ops` does not judge.
"""

import ast
import sys
from collections import Counter
from pathlib import Path

from devrun.opcheck.checker import _NOT_OPS
from devrun.reference import lookup
from devrun.reference.sampling import operation_of

import ttnn


def ops_called(source: Path) -> list[str]:
    called = (ast.unparse(node.func) for node in ast.walk(ast.parse(source.read_bytes())) if isinstance(node, ast.Call))
    found = (operation_of(ttnn, name) for name in called if name.startswith("ttnn."))
    names = (getattr(each, "python_fully_qualified_name", None) for each in found)
    return [name for name in names if name and not _NOT_OPS.fullmatch(name)]


def main(folder: Path) -> None:
    sources = [path for path in folder.rglob("*.py") if not ("tests" in path.parts or path.name.startswith("test_"))]
    calls = Counter(name for source in sources for name in ops_called(source))
    if not calls:
        sys.exit(f"no ttnn op is called in {folder}")
    missing = Counter({name: count for name, count in calls.items() if not lookup(name)})
    covered = calls.total() - missing.total()
    print(f"{covered} of {calls.total()} calls ({covered / calls.total():.1%}) have an entry")
    print(f"{len(calls) - len(missing)} of {len(calls)} ops; the others:")
    print(", ".join(f"{name} {count}" for name, count in missing.most_common()))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
