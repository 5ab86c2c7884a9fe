"""Compares two texts."""

from rapidfuzz.distance import Indel


def count_changes(before: str, after: str) -> tuple[int, int]:
    """Lines added and removed."""
    operations = Indel.editops(before.splitlines(), after.splitlines())
    added = sum(operation.tag == "insert" for operation in operations)
    return added, len(operations) - added
