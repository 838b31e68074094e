"""When the keys of two tables match too seldom."""

NEARLY_ALL = 0.99  # the share of training's rows that had a match, from which a lack is remarked
_HARDLY = 0.2
_MANY_MORE, _TIMES_MORE = 0.05, 5
_MANY = 20  # the matches that must be expected, for their lack to be no accident


def hardly_match(ours: float, theirs: float) -> bool:
    """Judge the shares of each table's keys that the other has.

    One share may be small: few customers complain, and the rows may be of one shop among many.
    """
    return max(ours, theirs) < _HARDLY


def are_far_fewer(share: float, usual: float, keys: int) -> bool:
    """Say whether the share of some keys that match is far below that of training."""
    least = 0.7 if usual >= 0.9 and keys >= 5 * _MANY else 0.5 if usual >= 0.5 else 0.25
    return usual * keys >= _MANY and share < least * usual


def are_fewer(share: float, usual: float, keys: int) -> bool:
    """Say whether the share of some keys that match is below that of training, beyond chance."""
    by_chance = 3 * (2 * usual * (1 - usual) / max(keys, 1)) ** 0.5
    return usual * keys >= 2 * _MANY and usual - share > max(_MANY_MORE * usual, by_chance)


def are_many_more(unmatched: int, rows: int, usual: float) -> bool:
    """Say whether far more rows have no match than the usual share."""
    limit = min(_MANY_MORE + _TIMES_MORE * usual, (1 + usual) / 2)
    return unmatched >= _MANY and unmatched > limit * rows
