"""Guesses what a misspelt name was meant to be."""

from collections.abc import Iterable


def nearest(word: str, names: Iterable[str]) -> str:
    """A remark to put after a refusal, or nothing if no name is close. Letter case plays no part."""
    from difflib import get_close_matches

    known, word = {name.lower(): name for name in names}, word.lower()
    holding = [name for name in known if len(word) > 3 and word in name]
    close = holding if len(holding) == 1 else get_close_matches(word, known, 1, 0.65)
    return f" (did you mean `{known[close[0]]}`?)" if close else ""
