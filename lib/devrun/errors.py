"""Errors that reach the user as one message, without a traceback."""

from collections.abc import Iterable

OWN_ERROR_STATUS = 125


class UserError(Exception):
    """Bad input or a bad set-up. The message names the file or option, the cause and, if there is one, the cure."""


class Unavailable(UserError):
    """The command was not started: the target is missing, busy or quarantined."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known word, or lists them all if none is near."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=0.55)
    if nearest:
        return f"did you mean '{by_lower_case[nearest[0]]}'?"
    return f"choose from {', '.join(by_lower_case.values())}"
