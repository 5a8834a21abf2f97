"""With this folder on the import path, a Python that imports ttnn has its ops checked.

Every Python in the command runs this, whatever its version, so it is plain and imports nothing more.
"""

import os
import sys


class _AfterTtnn:
    """Finds ttnn as the other finders would, and starts the check when its import has finished."""

    def find_spec(self, name, path=None, target=None):  # type: ignore[no-untyped-def]
        if name != "ttnn":
            return None
        others = (each for each in sys.meta_path if each is not self and hasattr(each, "find_spec"))
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        if spec and spec.loader:
            spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, loader: object) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> object:
        return getattr(self._loader, name)

    def exec_module(self, module):  # type: ignore[no-untyped-def]
        module.__loader__ = module.__spec__.loader = self._loader
        module.__loader__.exec_module(module)
        try:
            from devrun.opcheck.start import start

            start()
        except Exception as error:
            print("devrun: --check-ops cannot start in", sys.executable + ":", repr(error), file=sys.stderr)


def _run_the_hidden_one() -> None:
    """This file hides the sitecustomize of the user or of the system."""
    here, path, ours = os.path.dirname(__file__), list(sys.path), sys.modules.pop(__name__)  # noqa: PTH120
    sys.path[:] = [entry for entry in path if entry != here]
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


if "DEVRUN_SAVED_CALLS" in os.environ:  # as in wire/events.py. A health check has this path, and not the variable.
    sys.meta_path.insert(0, _AfterTtnn())
_run_the_hidden_one()
