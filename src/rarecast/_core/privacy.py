"""How many rows must share a value before it may be written in clear."""

MIN_ROWS = 10


def min_groups(groups: int) -> int:
    """Return how many of a table's groups must share a value, where its rows have groups.

    A few groups are more likely shops than people, and a tenth of them may share a region.

    >>> min_groups(8), min_groups(40), min_groups(5000)
    (2, 4, 10)
    """
    return min(max(groups // 10, 2), MIN_ROWS)
