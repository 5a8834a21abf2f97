"""A log that was copied from an issue or a chat, without what Markdown and its author put around it."""

from __future__ import annotations

import re

_QUOTE_MARKS = r"(?m)^ {0,3}(?:> ?){1,4}"
# pytest marks the line of source that raised with `>` too, but indents it and never marks two lines in a row.
_QUOTATION = r"(?m)^(?:(?: {0,3}>.*(?:\n|\Z)){2,}| {0,3}(?:> ){1,4}(?! ).*)"
_FENCE = r"(?m)^ {0,8}(?:```|~~~)[`~]{0,3}(?:[\w+-]{0,12} {0,8}$)?|```$"
_INTRODUCTION = r"(?m)^(?!.{0,200}\w(?:Error|Exception))[A-Z][\w,' -]{0,200}:\s{1,9}\Z"
_BULLET = r"(?m)^ {0,4}(?:[-*\u2022] (?:\[[ x]\] )?(?=\S)|\d{1,2}\. (?=[A-Z`\"]))"
_HEADING = r"(?m)^#{1,6} (?=(?:ERROR|FATAL|\w{0,60}(?:Error|Exception)): )"
# Errors put names between backticks themselves, so only a span of several words is a message.
_CODE_SPAN = r"(?<![\w`])`(?P<words>[^`\s][^`]{0,4000})`(?![\w`])"
_MIN_WORDS = 4
# Source code indents its strings, or has brackets and operators around them.
_IN_QUOTES = r"""(?m)^(?P<lead>[A-Z*][\w*,' -]{0,200}:? )?["\u201c](?P<words>[^"\u201c\n]{12,4000})["\u201d]\.?$"""
_AN_ERROR = r"\w(?:Error|Exception)\b|(?:error|ERROR): (?!$)|TT_[A-Z]| \| {0,8}\w{1,20} {0,8}\||\bAssertion |^E "


def plain(paste: str) -> str:
    """Each message that a sentence quotes gets a line of its own."""
    paste = re.sub(_QUOTATION, lambda found: re.sub(_QUOTE_MARKS, "", found[0]), paste)
    paste = re.sub(r"```([^`\n]{1,4000})```", r"`\1`", paste)
    if (start := paste.find("```")) > 0 and paste.count("```") % 2 == 0:
        paste = re.sub(_INTRODUCTION, "", paste[:start]) + paste[start:]
    for mark in (_FENCE, _BULLET, _HEADING):
        paste = re.sub(mark, "", paste)
    paste = re.sub(_IN_QUOTES, _without_quotes, paste)
    return re.sub(r"(?m)^[^`\n]*`.*", _without_backticks, paste) if "`" in paste else paste


def _without_quotes(found: re.Match[str]) -> str:
    lead = found["lead"] or ""
    return found[0] if re.search(_AN_ERROR, lead) else f"{lead}\n\n{found['words']}".lstrip("\n")


def _without_backticks(found: re.Match[str]) -> str:
    line = found[0]
    lead = line.partition("`")[0]
    is_prose = not (lead.startswith((" ", "\t")) or re.search(_AN_ERROR, lead))
    if line.count("`") == 1:  # a span of several lines, or one that is cut
        return line.strip("`").replace(": `", ":\n\n") if is_prose else line.strip("`")
    return re.sub(_CODE_SPAN, _set_apart, line).strip("\n") if is_prose else line


def _set_apart(span: re.Match[str]) -> str:
    is_the_line = span[0] == span.string.rstrip(". ")
    return f"\n\n{span['words']}\n\n" if is_the_line or len(span["words"].split()) >= _MIN_WORDS else span[0]
