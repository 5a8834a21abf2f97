"""A log in which nothing names a failure: what its end still says.

People paste what was on the screen, and that often has no exception in it. Each reading here is weaker than a rule's,
so it is tried only when all else has found nothing, and it says no more than the text does.
"""

from __future__ import annotations

import re
from dataclasses import replace

from devrun.results.finding import Finding, Kind
from devrun.triage import crashes, runners, text, tt_triage, values
from devrun.triage.entries import read_entries
from devrun.triage.wrappers import Entry, Level

_NEAR = 40
"""How many messages may follow a stack, or lie between a sign of trouble and the failure that it led to."""
_LAST_SCREEN = 6000

# A word joined to a path, a flag or an identifier is a name.
_WORDS = r"(?<![\w/.=\[-])(?:{})(?![\w/=-]|\.\w)"
_GRAVE = _WORDS.format(
    r"fail(?:s|ed|ure)?(?! to\b)|fatal|(?:seg)?fault|errors?|mismatch(?:e[sd])?|h[au]ng(?:s|ing)?|stuck|died"
    r"|deadlock(?:ed)?|crash(?:ed)?|corrupt(?:ed|ion)?|(?:mpi_)?abort(?:ed|ing)?|unresponsive|lost communication"
    r"|timed out|timeout (?:waiting|after|reached|while)|terminate called|(?-i:[A-Z]\w{1,40}(?:Error|Exception))"
    r"|(?:below|(?:lower|higher|less|more|slower|faster) than) (?:the )?(?:expected|target|threshold)"
    r"|keyboardinterrupt|non-zero (?:exit|status)|exit(?:ed with)? (?:code|status):? -?[1-9]\d{0,2}"
    r"|(?:outputs?|results?|values?) differ|(?:actual:|(?:torch\.)?allclose\b.{0,60}) false"
)
_MILD = _WORDS.format(
    r"failed to|could ?n[o']t|can ?not|can't|unable to|invalid|illegal|unsupported|incompatible|unexpected|denied"
    r"|not (?:supported|found|enough|implemented|allowed|detected|responding)|no such|no \w[\w ]{0,40} found|missing"
    r"|must [a-z]{2,20}|too (?:many|large|big|small)|out of (?:range|bounds)|expected .{1,80} (?:but|got)"
    r"|will only [a-z]{2,20}|only support(?:s|ed)|exceed(?:s|ed)|does(?: not|n't) (?:exist|match|fit|support)"
)
"""Healthy programs say this much in passing, so it counts only as their very last word."""
_ANY_TROUBLE = f"(?i){_GRAVE}|{_MILD}|pcc"
_HARMLESS = (
    r"(?i)continuing|fall(?:ing|s)? ?back|skipping|ignor|retrying|deprecat|warning:|module verification failed|\{\}"
    r"|\b(?:no|0|without|expected) (?:\w{1,20} )?(?:error|fail|mismatch|hang)"
    r"|(?:error|fail|mismatch)\w{0,4}\W{1,4}(?:0|none)\b|error(?: rate|\W{1,3}[\d.]{3})"
    r"|(?:max|mean|avg|abs|absolute|rel|relative|squared|rms|std|l\d|ulp)\W{1,2}error|^[$+#] |^\W{0,9}fail\W{0,9}$"
    # What is only supposed, or made up for, unless the line also says outright that something failed.
    r"|^(?!.*(?:error:|failed ?[(!])).*\b(?:may|might|if|default|defaulting|instead)\b"
)
_WENT_ON = rf"{runners.WENT_ON}|(?i:^(?:done|finished|ok)\b|\bpass(?:ed)?\W*$|\bsuccess)"
_CLUES = ("tt::", "mlir::", "ttnn::", "_ttnn", "libtt", "ttnn/", 'File "', "#0 ", "kernel_main", "^C")
_TEST_STARTS = r"\[ RUN {6}\]|\.py::|_ [\w.]{0,100}[Tt]est"
_OUTCOME = r"PASSED|FAILED|SKIPPED|XFAIL|XPASS|ERROR$|OK \]|\d (?:passed|failed|skipped|tests? collected)|%\]"
_OTHER_DRIVERS = r"(?m)^(?:\[ {0,5}\d{1,9}\.\d{6}\]|.{0,80} kernel:) (?!.*(?:enstorrent|libtt|_ttnn|AER|DMAR|AMD-Vi)).*"
"""In dmesg, only the card's own driver, PCIe and the IOMMU are of interest."""
_OPENING = (
    r"Detecting (?:chips|ARC|DRAM)|Initializing Chip|Starting (?:devices in cluster(?! completed)|topology discovery)"
    r"|Starting (?i:PCI link )?reset on|Initializing device \d|Opening user mode device|detected as still running"
    r"|Waiting for (?:ethernet|devices to reappear)|\] Still waiting"
)
"""Steps that always print more when they are done."""
_IF_IT_STAYS = "If it stays there, read dmesg, and see with devrun status whether another process holds the card."
_KERNEL_FRAME = r"(#\d{1,3} [^\n#]{1,500}?) ?\(\) at (\S{1,500}?):(\d{1,7})"


def read(end: str) -> list[Finding]:
    """At most one finding, from the last part of a log."""
    screen = end[-_LAST_SCREEN:]
    # Reading the entries costs more than the rest of a healthy log's triage, so there must be a reason to.
    lines = [line[:1000] for line in screen.split("\n")[-2 * _NEAR :]]
    has_trouble = any(re.search(_ANY_TROUBLE, line) and not re.search(_HARMLESS, line) for line in lines)
    is_opening = re.search(_OPENING, screen.rstrip().rpartition("\n")[2][:300])
    # A count of chips is also the last word of a reset that went well.
    if not is_opening and "after reset" not in screen:
        is_opening = re.search(r"Detected Chips: \d{1,3}\s*\Z", screen)
    if not (has_trouble or is_opening or re.search(_TEST_STARTS, end) or any(word in screen for word in _CLUES)):
        return []
    entries = read_entries(re.sub(_OTHER_DRIVERS, "", end))
    found = _kernel_stack(end) or _host_stack(entries) or _trouble(entries) or _unfinished_test(entries, end)
    if not found and "^C" in screen[-300:]:
        found = _silence("The program was interrupted with Ctrl-C, and printed no error.", "", entries)
    if not found and is_opening:
        explanation = "The log ends while the cards are being found, opened or reset. That hung, or the text is cut."
        found = replace(_silence(explanation, "", entries), next_step=_IF_IT_STAYS)
    return [found] if found else []


def _kernel_stack(end: str) -> Finding | None:
    """As gdb prints it, or as people retype tt-triage's: with a colon before the line's number."""
    frames = [f"{call} () at {file} {line}" for call, file, line in re.findall(_KERNEL_FRAME, end)]
    return next(iter(tt_triage.read("\n".join(frames))), None)


def _host_stack(entries: list[Entry]) -> Finding | None:
    last, finding = crashes.stack_alone(entries) or (0, None)
    following = [entry.text for entry in entries[last + 1 :]]
    is_last = len(following) < _NEAR and not any(re.search(runners.WENT_ON, line) for line in following)
    return finding if is_last or any(map(runners.is_bad_end, following[:_NEAR])) else None


def _trouble(entries: list[Entry]) -> Finding | None:
    """The first of the complaints that the program did not get past."""
    start = max(len(entries) - 2 * _NEAR, 0)
    signs = [entry for index, entry in enumerate(entries[start:], start + 1) if _is_trouble(entry, entries[index:])]
    if not signs:
        return None
    # A line that only leads up to the next says less than that one.
    first, *others = sorted(signs, key=lambda entry: entry.text.endswith((":", " with")))
    finding = values.read(first) or Finding(
        Kind.OTHER,
        f"The last sign of trouble in the log is: {text.quote(first.text)}",
        f"{text.NO_ADVICE} Read the lines around it, and look for an earlier error in the whole log.",
    )
    # A verdict is often logged just after its figures.
    before = [each for each in entries[: entries.index(first)][-2:] if re.search(r"(?i)\bpcc\b|Value of", each.text)]
    more = dict.fromkeys(each.text for each in [*before, *others] if each.text != first.text)
    return replace(finding, case=first.test or None, evidence=text.quote(" / ".join(more)) or None)


def _is_trouble(entry: Entry, following: list[Entry]) -> bool:
    words = entry.text[:600]
    if re.search(_HARMLESS, words) or re.search(f"{_WENT_ON}|{runners.BARE_END}", words):
        return False
    if words.endswith(":") and following and re.search(runners.BARE_END, following[0].text):
        return False  # it only introduces the runner's verdict
    pcc = values.pcc_in(words) if "pcc" in words.lower() else None
    is_grave = re.search(f"(?i){_GRAVE}", words) or (pcc is not None and not pcc > 0.5)
    if not (is_grave or (entry.level is not Level.INFO and re.search(f"(?i){_MILD}", words))):
        return False
    for count, later in enumerate(following[:_NEAR]):
        if runners.is_bad_end(later.text):
            return bool(is_grave) or count < 2
        # A model's own output has every word in it, and then the program closes its devices in peace.
        is_closed = count and entry.level is Level.BARE and "Closing user mode" in later.text
        if is_closed or re.search(_WENT_ON, later.text):
            return False
    chatter = sum(later.level is Level.INFO for later in following)
    return chatter <= 5 and len(following) < _NEAR if is_grave else not chatter and len(following) <= 5


def _unfinished_test(entries: list[Entry], end: str) -> Finding | None:
    test = entries[-1].test if entries else ""
    before, _, after = end.rpartition(test) if test else ("", "", "")
    if not test or re.search(f"(?m){_OUTCOME}", before.rpartition("\n")[2] + after):
        return None
    if before.endswith("_ "):
        return Finding(Kind.OTHER, "A test failed, and its error is cut off.", runners.LOOK_FURTHER, case=test)
    explanation = "The log ends inside a test, with no result and no error. It hung or was killed, or the text is cut."
    return _silence(explanation, test, entries)


def _silence(explanation: str, test: str, entries: list[Entry]) -> Finding:
    last = next((each.text for each in reversed(entries) if not each.text.startswith(("Watcher checking", "["))), "")
    evidence = text.quote(f"its last output was: {last}") if last else None
    return Finding(Kind.OTHER, explanation, runners.RUN_ALONE, case=test or None, evidence=evidence)
