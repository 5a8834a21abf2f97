"""One entry for each ttnn op: its exact function, its error model and its samples. Nothing here imports ttnn.

Each name is loaded when it is first used, because `comparison` must work without torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from devrun.reference.call import Call as Call
    from devrun.reference.call import HostTensor as HostTensor
    from devrun.reference.entry import CannotJudgeError as CannotJudgeError
    from devrun.reference.entry import Evaluation as Evaluation
    from devrun.reference.entry import OpEntry as OpEntry
    from devrun.reference.entry import entries as entries
    from devrun.reference.entry import lookup as lookup
    from devrun.reference.entry import register as register
    from devrun.reference.formats import Format as Format
    from devrun.reference.judgement import Answer as Answer
    from devrun.reference.judgement import OpJudgement as OpJudgement
    from devrun.reference.judgement import judge as judge
    from devrun.reference.judgement import judge_values as judge_values
    from devrun.reference.samples import Drawn as Drawn
    from devrun.reference.samples import Sample as Sample
    from devrun.reference.uncertainty import Uncertainty as Uncertainty

_EXPORTS = {
    "call": ["Call", "HostTensor"],
    "entry": ["CannotJudgeError", "Evaluation", "OpEntry", "entries", "lookup", "register"],
    "formats": ["Format"],
    "judgement": ["Answer", "OpJudgement", "judge", "judge_values"],
    "samples": ["Drawn", "Sample"],
    "uncertainty": ["Uncertainty"],
}
_MODULES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
