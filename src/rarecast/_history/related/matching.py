"""When the keys of two tables match too seldom."""

_HARDLY = 0.2
_MANY = 20  # the matches that must be expected, for their lack to be no accident


def hardly_match(ours: float, theirs: float) -> bool:
    """Judge the shares of each table's keys that the other has.

    One share may be small: few customers complain, and the rows may be of one shop among many.
    """
    return max(ours, theirs) < _HARDLY


def are_far_fewer(share: float, usual: float, keys: int) -> bool:
    """Say whether the share of some keys that match is far below that of training."""
    return usual * keys >= _MANY and share < usual / (2 if usual >= 0.5 else 4)
