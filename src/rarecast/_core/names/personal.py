"""Values that name a person, however many rows share them: addresses, and long numbers."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from rarecast._core.arrays import Bools, Floats

_EMAIL = re.compile(r"[\w+-]@[\w-]+(\.[\w-]+)*\.[^\W\d_]{2}")
_IBAN = re.compile(r"(?ai)[a-z]{2}\d\d( ?[a-z\d]){11,30}")
# A phone or card number: it has a plus or three groups of digits, or it is one run of them.
_GROUPED = re.compile(
    r"(?=(\D*\d){9})(\+[\d ()./-]+|0\d+[ /-]\d+|\(?\d+([ ()./-]+\d+){2,})( ?(x|ext\.?) ?\d+)?"
)
_STARTS_WORD = r"(?<![^\W_])(?<![^\W_][/-])(?<!\d[.,])"  # unlike the digits of SKU-1234
# The same among words, where versions, ranges and sizes have digits in groups too.
_GROUPED_WITHIN = re.compile(
    _STARTS_WORD + r"(?=(?:[ ()./+-]{0,3}\d){9})"
    r"(?:\+\d[\d ()./-]+\d|\(\d{2,5}\) ?\d[\d -]+\d|0\d+(?:[ /-]\d{2,})+|\d+(?:[ -]\d{2,}){2,}"
    r"|\d{5} \d{5}|\d{3}\.\d{3}\.\d{4}|0\d(?:\.\d\d){4})"
)
_DIGITS = re.compile(_STARTS_WORD + r"\d{10,19}(?![^\W_])")
# Digits in groups that are no one's: a date and its hour, an amount, or a band of amounts.
_MEASURE = re.compile(r"(19|20)\d\d[./-][01]\d[./-].*|\d\d[./-]\d\d[./-](19|20)\d\d .*|.*[ .]000")
_DATE = re.compile(
    r"(?<![\d./-])((19|20)\d\d([./-][0-3]\d){2}|([0-3]?\d[./-]){2}(19|20)\d\d)(?!\d)"
)
_MIN_DIGITS = 9
_SPELT_TIME = re.compile(r"(19|20)?\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d+")
_UNIX_SECONDS = (6.3e8, 2.2e9)  # from 1990 to 2039
_NEARLY_ALL, _ROUND = 0.9, 0.3  # shares of the distinct values
# Distinct numbers: the fewest to judge by, and the most that are read.
_MIN_NUMBERS, _MAX_NUMBERS = 20, 2000
_PREFIXES = 10


def personal_levels(levels: Sequence[str]) -> Bools:
    """Mark the levels that hold an e-mail address, IBAN, phone or card; all of them, if most do.

    >>> personal_levels(["", "web", "shop", "fax", "ann@example.org", "on 020 7946 0018"]).tolist()
    [False, False, False, False, True, True]
    """
    marks = np.array([_holds_address(x) or _holds_grouped_number(x) for x in levels], np.bool_)
    runs = {place: run[0] for place, x in enumerate(levels) if (run := _DIGITS.search(x))}
    if runs and not _are_impersonal(list(runs.values())):
        marks[list(runs)] = True
    is_filled = np.array([level != "" for level in levels], np.bool_)
    is_grouped = np.array(
        [bool(_GROUPED.fullmatch(x)) and not _MEASURE.fullmatch(x) for x in levels], np.bool_
    )
    return is_filled if 2 * (marks | is_grouped).sum() > is_filled.sum() else marks


def _holds_address(text: str) -> bool:
    return bool("@" in text and _EMAIL.search(text)) or _is_iban(text)


def _holds_grouped_number(text: str) -> bool:
    numbers = _GROUPED_WITHIN.findall(_DATE.sub("|", text))
    return any(
        sum(map(str.isdigit, number)) >= _MIN_DIGITS and not _MEASURE.fullmatch(number)
        for number in numbers
    )


def are_personal_numbers(values: Floats) -> bool:
    """Say whether whole numbers look like phones or cards: long, and recurring or of few prefixes.

    Amounts are round or differ in length. Amounts of one length share no prefix and do not recur.
    """
    distinct = np.unique(values[values > 0])
    is_long = (distinct >= 1e9) & (distinct < 1e19)
    if is_long.sum() < max(_MIN_NUMBERS, _NEARLY_ALL * len(distinct)):
        return False
    sampled = distinct[is_long][:: 1 + len(distinct) // _MAX_NUMBERS]
    runs = [f"{number:.0f}" for number in sampled]
    if _are_impersonal(runs):
        return False
    enough = _NEARLY_ALL * len(runs)
    prefixes = Counter((len(run), run[:3]) for run in runs).most_common(_PREFIXES)
    if sum(count for _, count in prefixes if count > 1) >= enough:
        return True
    do_recur = len(distinct) < _NEARLY_ALL * (values > 0).sum()
    return bool(do_recur and max(Counter(map(len, runs)).values()) >= enough)


def _are_impersonal(runs: Sequence[str]) -> bool:
    """Say whether long runs of digits are round amounts, times or bar codes."""
    runs = runs[:: 1 + len(runs) // _MAX_NUMBERS]
    if sum(run.endswith("00") for run in runs) > _ROUND * len(runs):
        return True
    return any(
        sum(bool(test(run)) for run in runs) >= _NEARLY_ALL * len(runs)
        for test in (_SPELT_TIME.fullmatch, _is_unix_time, _is_bar_code)
    )


def _is_unix_time(run: str) -> bool:
    low, high = _UNIX_SECONDS
    return run[0] != "0" and any(low <= int(run) / 1000**power < high for power in range(4))


def _is_bar_code(run: str) -> bool:
    """Test the check digit of an EAN or a UPC."""
    return len(run) <= 14 and not sum(map(int, run[::-2] + 3 * run[-2::-2])) % 10


def _is_iban(text: str) -> bool:
    if not _IBAN.fullmatch(text):
        return False
    code = text.replace(" ", "")
    # A mistyped number fails the checksum, and still has the usual shape.
    is_shaped = code[8:].isdigit() and len(code) >= 18
    return is_shaped or int("".join(str(int(c, 36)) for c in code[4:] + code[:4])) % 97 == 1
