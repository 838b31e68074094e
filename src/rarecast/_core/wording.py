"""Numbers inside the sentences of findings and errors."""


def plural(count: int, noun: str) -> str:
    """Join a count and its noun."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percentage(share: float) -> str:
    """Show a share to three significant digits, however rare it is."""
    return f"{100 * share:.3g}%"
