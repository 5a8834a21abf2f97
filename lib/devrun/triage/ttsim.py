"""The line with which Tenstorrent's simulator ends the process that it runs in."""

from __future__ import annotations

from devrun.results.finding import Finding, Kind
from devrun.triage import text
from devrun.triage.rules import Message, Rule

_WRONG_KERNEL = (
    "A card may run on and give other values. Mend the kernel, or, if it is one of ttnn's, try another data type, "
    "layout or shape. For a NoC transfer, --watcher names the core and the kernel."
)
_LIMIT = "That says nothing against the kernel. Try a newer simulator, or run this case on a card."
_MEANINGS = {
    "UndefinedBehavior": ("a kernel did something whose result is undefined", _WRONG_KERNEL),
    "UnpredictableValueUsed": ("a kernel used a value that nothing had set", _WRONG_KERNEL),
    "NonContractualBehavior": ("a kernel relied on behaviour that the chip does not promise", _WRONG_KERNEL),
    "UnimplementedFunctionality": ("it does not model this yet", _LIMIT),
    "UnsupportedFunctionality": ("it does not model this", _LIMIT),
    "UntestedFunctionality": ("its model of this is untested", _LIMIT),
    "MissingSpecification": ("the chip's specification does not cover this", _LIMIT),
    "AssertionFailure": ("it has a bug of its own", _LIMIT),
    "ConfigurationError": ("it is set up wrongly", "Check the TTSIM_ variables, and that it is as recent as ttnn."),
    "SystemError": ("a call to the operating system failed", "Check the host's memory and limits."),
}


def _stop(message: Message) -> Finding:
    category, words = message.match["category"], text.quote(message.match["words"])
    meaning, advice = _MEANINGS[category]
    return Finding(Kind.SIMULATOR, f"The simulator stopped, because {meaning} ({category}: {words}).", advice)


RULES = (
    Rule(
        (b"] ERROR: ",),
        rf"\[\d{{1,20}}\] ERROR: (?P<category>{'|'.join(_MEANINGS)}): (?P<words>.+)",
        _stop,
    ),
)
