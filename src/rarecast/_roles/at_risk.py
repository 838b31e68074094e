"""The classes and cells of rows that were not watched equally long."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl
from msgspec import structs

from rarecast._core.arrays import Bools, Floats
from rarecast._core.column import Column
from rarecast._core.errors import DataError, did_you_mean
from rarecast._core.finding import Finding
from rarecast._core.label import Classes, Label, count_of
from rarecast._core.text import text_key
from rarecast._findings.labels import END_RESPELT
from rarecast._roles.classes import choose_classes, complete_classes
from rarecast._tables.names import listed
from rarecast._tables.table import Batch

_MAX_LISTED = 8


def classes_of_counts(
    labels: Mapping[Label, int], pos_label: object, place: str
) -> tuple[Classes, list[Finding]]:
    """Choose the classes of a target that has an exposure: counts, or else two labels."""
    numbers = {text_key(label): label for label in labels if _is_number(text_key(label))}
    are_two_labels = len(numbers) < 2 or numbers.keys() == {"-1", "1"}
    if are_two_labels or (pos_label is not None and text_key(pos_label) != "1" and len(labels) < 3):
        return choose_classes(labels, pos_label, place)
    if pos_label is not None and text_key(pos_label) != "1":
        raise DataError(f"{place}: with exposure, these are counts. Leave out pos_label.")
    if "0" not in numbers:
        raise DataError(
            f"{place}: no row has a count of 0. Give the rows that had no event too; or, if these "
            "are two labels, name the event with pos_label (--pos-label)."
        )
    kind = float if isinstance(numbers["0"], float) else int
    return Classes(kind(0), kind(1), "counts"), []


def classes_of_ends(
    labels: Mapping[Label, int], pos_label: object, competing: Sequence[str], place: str
) -> tuple[Classes, list[Finding]]:
    """Choose the event among the ways in which a row's follow-up can end."""
    rows, spelling = Counter[str](), dict[str, Label]()
    for label, count in sorted(labels.items(), key=lambda item: -item[1]):
        rows[text_key(label)] += count
        spelling.setdefault(text_key(label), label)
    listing = ", ".join(f'"{spelling[key]}" ({n:,})' for key, n in rows.most_common(_MAX_LISTED))
    for label in (label for label in competing if text_key(label) not in rows):
        raise DataError(
            f'{place}: competing names "{label}", which is not one of the labels {listing}.'
            f"{did_you_mean(label, map(str, spelling.values()))} Correct it, or leave it out."
        )
    if pos_label is not None and text_key(pos_label) in map(text_key, competing):
        raise DataError(f'{place}: "{pos_label}" is the event, so leave it out of competing.')
    others = [key for key, _ in rows.most_common() if key not in map(text_key, competing)]
    findings: list[Finding] = []
    if len(others) == 2:
        two = {spelling[key]: rows[key] for key in others}
        classes, findings = choose_classes(two, pos_label, place)
    elif pos_label is None and len(rows) == 1:
        classes = complete_classes(spelling[others[0]], None, place)
    elif text_key(pos_label) in others:
        event = spelling[text_key(pos_label)]
        rest = [spelling[key] for key in (*others, *rows) if spelling[key] != event]
        classes = Classes(rest[0], event) if rest else complete_classes(event, event, place)
    else:
        named = "the event is unclear" if pos_label is None else f'"{pos_label}" is not the event'
        raise DataError(
            f"{place}: among the labels {listing}, {named}. Name one that does not compete with "
            "pos_label (--pos-label)."
        )
    return structs.replace(classes, others="non-events"), findings


def respelt_findings(
    labels: Mapping[Label, int], classes: Classes, competing: Sequence[str], place: str
) -> list[Finding]:
    """Refuse new rows that lack a label with a meaning, and have another that may stand for it."""
    found, meant = set(map(text_key, labels)), set(map(text_key, competing))
    absent = [label for label in competing if text_key(label) not in found]
    absent += [] if any(map(classes.is_event, labels)) else [str(classes.positive)]
    others = [str(x) for x in labels if classes.says_more(x) and text_key(x) not in meant]
    if not (absent and others):
        return []
    return [END_RESPELT(place=place, absent=absent[0], others=listed(others[:_MAX_LISTED]))]


def counts_in(labels: pl.Series, classes: Classes) -> Floats:
    """Return the number of events that each label stands for."""
    count = count_of if classes.others == "counts" else classes.is_event
    meaning = {text: float(count(text) or 0) for text in labels.unique().drop_nulls()}
    counts = labels.alias("").replace_strict(meaning, default=0.0, return_dtype=pl.Float64)
    return counts.to_numpy()


def is_among(labels: pl.Series, wanted: Sequence[str]) -> Bools:
    """Mark the labels that are any spelling of those wanted."""
    keys = set(map(text_key, wanted))
    spellings = [text for text in labels.unique().drop_nulls() if text_key(text) in keys]
    is_listed = labels.alias("").is_in(pl.Series(spellings, dtype=pl.String).implode())
    return is_listed.fill_null(False).to_numpy()


def times_at_risk(batch: Batch, column: Column, noun: str, needed: Bools, event: Bools) -> Floats:
    """Return a batch's exposures or durations, and refuse a needed one that cannot be true."""
    values: Floats = batch.frame[column.name].to_numpy()
    is_valid = (values >= 0) & (values < 1e100)
    if (is_wrong := needed & ~(is_valid & ((values > 0) | ~event))).any():
        row = int(is_wrong.argmax())
        found = "no number" if np.isnan(values[row]) else f"{values[row]:g}"
        remedy = (
            f"The row has an event, which takes some time: give it its true {noun}, or half of the "
            "column's smallest step."
            if is_valid[row]
            else f"Each labelled row needs its {noun}, as a number from 0 up: fill it or drop it."
        )
        raise DataError(f'{batch.locate(row)}, column "{column.name}": found {found}. {remedy}')
    return values


def _is_number(key: str) -> bool:
    return key.lstrip("+-").replace(".", "").replace(",", "").isdigit()
