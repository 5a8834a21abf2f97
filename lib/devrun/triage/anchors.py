"""Find a few rare strings in a great deal of text."""

from __future__ import annotations

from collections.abc import Iterable

MAX_FAST_WORDS = 64


class Anchors:
    """Many times faster than `bytes.find` for each word, or than a regular expression.

    That comes from the library's SIMD prefilter, which it uses only for leftmost matching and at most 64 words. It
    looks at the first few bytes of each word, so a word should begin with its rarest part. With `overlapping`, no
    word hides another, and the search is several times slower.
    """

    def __init__(self, words: Iterable[bytes], *, overlapping: bool = False) -> None:
        from ahocorasick_rs import BytesAhoCorasick, MatchKind

        self.words = list(dict.fromkeys(words))
        self._overlapping = overlapping
        kind = MatchKind.Standard if overlapping else MatchKind.LeftmostFirst
        self._automaton = BytesAhoCorasick(self.words, matchkind=kind)

    def find(self, data: bytes) -> list[tuple[int, int, int]]:
        """Each occurrence, in the order of their ends: the index of the word, its start and its end."""
        return self._automaton.find_matches_as_indexes(data, overlapping=self._overlapping)
