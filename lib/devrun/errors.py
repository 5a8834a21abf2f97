"""Errors that reach the user as one message, without a traceback."""

from collections.abc import Iterable
from pathlib import Path

OWN_ERROR_STATUS = 125


class UserError(Exception):
    """Bad input or a bad set-up. The message names the file or option, the cause and, if there is one, the cure."""


class Unavailable(UserError):
    """The command was not started: the target is missing, busy or quarantined."""


def nearest(word: str, known: Iterable[str], likeness: float = 0.8) -> str | None:
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    found = difflib.get_close_matches(word.lower(), by_lower_case, n=1, cutoff=likeness)
    return by_lower_case[found[0]] if found else None


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of an error message that offers the nearest known word, or lists them all if none is near."""
    names = list(dict.fromkeys(known))
    found = nearest(word, names, likeness=0.55)
    return f"did you mean '{found}'?" if found else f"choose from {', '.join(names)}"


def why_unreadable(path: Path, error: OSError) -> str:
    """The end of an error message. For a path that is not there, it offers the nearest one that is."""
    for part in (path, *path.parents) if isinstance(error, FileNotFoundError) else ():
        if part.parent.is_dir():
            found = nearest(part.name, (other.name for other in part.parent.glob("*")))
            if found and found != part.name and (meant := part.parent / found / path.relative_to(part)).exists():
                return f"{error.strerror}; did you mean '{meant}'?"
            break
    return str(error.strerror)
