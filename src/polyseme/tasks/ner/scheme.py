"""BIOUL tags: the beginning, inside and last token of an entity, outside any, and a unit."""

from collections.abc import Sequence


def bioul_tags(labels: Sequence[str]) -> list[str]:
    return ["O", *(f"{prefix}-{label}" for label in labels for prefix in "BILU")]


def follows_in_bioul(before: str, after: str) -> bool:
    if before[0] in "BI":
        return after[0] in "IL" and after[1:] == before[1:]
    return after[0] in "OBU"
