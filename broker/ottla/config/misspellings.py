"""Which key was meant, by the pairs of letters that two keys share (Dice's coefficient).

One request can bring the controller 100,000 bad keys, and difflib takes a millisecond for each.
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import pairwise

MAX_COMPARED_CHARS = 100
MIN_LIKENESS = 0.4


def nearest_key(key: str, valid_keys: Iterable[str]) -> str | None:
    given = _pairs(key[:MAX_COMPARED_CHARS].lower())

    def likeness(valid_key: str) -> float:
        valid = _pairs(valid_key)
        return 2 * len(given & valid) / (len(given) + len(valid))

    nearest = max(valid_keys, key=likeness, default=None)
    return nearest if nearest and likeness(nearest) >= MIN_LIKENESS else None


@lru_cache(maxsize=1024)
def _pairs(key: str) -> frozenset[str]:
    return frozenset(map("".join, pairwise(f" {key} ")))
