"""The errors and the warning that users catch."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Any


class DataError(ValueError):
    """The data cannot be used as given. The message has the place, the cause and the remedy.

    Attributes
    ----------
    code : str or None
        The code of a refusal, which ``allow`` can overrule; of the first, if there are several.
        None where there is no way to go on.
    model : Model or None
        Where `train` refuses a floor, the model that it fitted. `Model.retune` gives it another
        rule.
    """

    model: Any = None

    def __init__(self, *args: object, code: str | None = None) -> None:
        super().__init__(*args)
        self.code = code


class ModelFileError(ValueError):
    """A model file is damaged, is not a rarecast model, or comes from a newer release."""


class DataWarning(UserWarning):
    """The result is right, and something in the data deserves a look."""


class UsageError(ValueError):
    """An argument is wrong whatever the data. The command line exits with 2 for it."""


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Return a sentence naming the nearest known names, with a leading space, or nothing."""
    by_key = {candidate.casefold(): candidate for candidate in known}
    near = [f'"{by_key[key]}"' for key in get_close_matches(name.casefold(), by_key, cutoff=0.65)]
    return f" Did you mean {' or '.join(near)}?" if near else ""


def needs_extra(work: str, package: str | None, extra: str) -> str:
    """Return the message for work that needs an optional package, with the way to install it."""
    return (
        f"{work} needs {package}, which is not installed. Install the extra rarecast[{extra}]: "
        f'pip install ".[{extra}]" in its source folder.'
    )


def check_choice(argument: str, value: object, choices: Iterable[str]) -> None:
    """Refuse a value that is not one of the choices."""
    choices = tuple(choices)
    if not isinstance(value, str) or value not in choices:
        raise UsageError(f"{argument} is {value!r}. Use one of: {', '.join(choices)}.")
