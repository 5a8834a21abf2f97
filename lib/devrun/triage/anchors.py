"""Find a few rare strings in a great deal of text."""

from __future__ import annotations

from collections.abc import Iterable


class Anchors:
    """Many times faster than `bytes.find` for each word, or than a regular expression.

    That comes from the library's SIMD prefilter, which it uses only for leftmost matching and at most 64 words. It
    looks at the first few bytes of each word, so a word should begin with its rarest part.
    """

    def __init__(self, words: Iterable[bytes]) -> None:
        from ahocorasick_rs import BytesAhoCorasick, MatchKind

        self._automaton = BytesAhoCorasick(list(words), matchkind=MatchKind.LeftmostFirst)

    def find(self, data: bytes) -> list[tuple[int, int, int]]:
        """Each occurrence, in order: the index of the word, its start and its end."""
        return self._automaton.find_matches_as_indexes(data)
