"""From the survey of a column to its kind and style, or to the cell that stands in the way."""

import re
import shlex

from rarecast._core.column import Column, Kind
from rarecast._core.finding import Finding
from rarecast._tables.formats.source import Source
from rarecast._tables.names import listed, quoted
from rarecast._tables.options import OTHER_MARK, ReadOptions
from rarecast._tables.parsing import faults
from rarecast._tables.parsing.column_stats import MANY, ColumnStats
from rarecast._tables.parsing.numbers import usual_mark

_VALUE_KINDS: tuple[Kind, ...] = ("number", "date", "time")
_STRAY_SHARE = 0.05
_FEW_WORDS = 3
_BAND = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?(\+|plus|(-|\u2013|to) ?\d+|(or|and) \w+)|(more|less|over|under)\b.*", re.I
)
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?([^\d\s.,]{1,8})")


def decide(
    name: str, found: ColumnStats, kind: Kind | None, source: Source, options: ReadOptions
) -> tuple[Column, list[Finding]]:
    """Return how to read a column. ``kind`` is the one that was asked for, if any."""
    findings: list[Finding] = []
    if kind is None:
        kind = _kind(found)
        if kind == "category":
            findings += _doubts_about_category(name, found)
    decimal = thousands = order = None
    if kind == "number":
        decimal = options.decimal_mark or _decimal(found, source, findings)
        if decimal and found.counts[f"has {OTHER_MARK[decimal]}"]:
            thousands = OTHER_MARK[decimal]
        findings += _doubts_about_units(name, found)
    elif kind == "date":
        order = options.date_order or _date_order(found, findings)
    if kind != "category" and (cell := found.first.get("placeholder")):
        message = (
            f"{cell}: {quoted(cell.text)} and the like are read as missing "
            f"({found.counts['placeholder']:,} in all)."
        )
        findings.append(Finding("placeholders-as-missing", "info", message))
    return Column(name, kind, decimal, thousands, order, options.missing_spellings), findings


def _kind(found: ColumnStats) -> Kind:
    counts = found.counts
    kind = max(_VALUE_KINDS, key=counts.__getitem__)
    others = [trait for trait in (*_VALUE_KINDS, "word", "boolean") if trait != kind]
    if kind == "number" and found.numbers <= {0, 1}:
        others.remove("boolean")
    others = [trait for trait in others if counts[trait]]
    if counts["category"] or (kind == "number" and counts["code"] and not counts["fraction"]):
        return "category"
    if not others:
        only_placeholders = counts["placeholder"] and not counts[kind] + counts["boolean"]
        return "category" if only_placeholders else kind
    if _are_strays(found, kind, sum(counts[trait] for trait in others)):
        raise faults.stray(found.first[others[0]], kind)
    return "category"


def _are_strays(found: ColumnStats, kind: Kind, others: int) -> bool:
    """Say whether the cells of other kinds are slips, and not the mark of a category column."""
    own = found.counts[kind] + (found.counts["boolean"] if found.numbers <= {0, 1} else 0)
    if kind != "number":
        return own > others and (len(found.words) < MANY or others <= _STRAY_SHARE * own)
    if len(found.words) >= MANY:
        return bool(found.counts["fraction"]) and others <= _STRAY_SHARE * own
    if len(found.numbers) >= MANY:
        return own > others or len(found.words) <= _FEW_WORDS
    if found.counts["fraction"] and len(found.numbers) > len(found.words) and own > others:
        return True
    if found.words and all(_BAND.fullmatch(word) for word in found.words):
        return False
    return others <= _STRAY_SHARE * own or (others == 1 and len(found.numbers) > 1)


def _doubts_about_category(name: str, found: ColumnStats) -> list[Finding]:
    counts = found.counts
    as_number = f"--types {shlex.quote(f'{name}=number')}"
    if counts["code"] and not counts["word"]:
        cell = found.first["code"]
        message = (
            f"{cell}: {quoted(cell.text)} would not survive as a number, so the column is read as "
            f"categories. If it holds quantities, pass {as_number}."
        )
        return [Finding("codes-kept", "info", message)]
    if len(found.words) < MANY:
        return []
    units = {unit[1] if (unit := _WITH_UNIT.fullmatch(word)) else None for word in found.words}
    values = sum(counts[kind] for kind in _VALUE_KINDS)
    if values < counts["word"] and (len(units) > 1 or None in units):
        return []
    cell = found.first["word"]
    message = (
        f"{cell}: the column is read as categories because of cells such as {quoted(cell.text)}. "
        "If it holds numbers or dates, remove the text from those cells."
    )
    return [Finding("numbers-as-categories", "warning", message)]


def _doubts_about_units(name: str, found: ColumnStats) -> list[Finding]:
    units = found.units if "%" in found.units else found.units - {""}
    if len(units) < 2:
        return []
    message = (
        f"Column {quoted(name)} mixes {listed(unit or 'no sign' for unit in sorted(units))}. "
        "5% is read as 0.05, and currencies are not converted: check that the rows agree."
    )
    return [Finding("mixed-units", "warning", message)]


def _only_style(found: ColumnStats, styles: tuple[str, str]) -> str | None:
    seen = sorted((s for s in styles if found.counts[s]), key=found.counts.__getitem__)
    if len(seen) > 1:
        raise faults.mixed({style: found.first[style] for style in seen})
    return seen[0] if seen else None


def _decimal(found: ColumnStats, source: Source, findings: list[Finding]) -> str | None:
    mark = _only_style(found, (".", ","))
    cell = found.first.get("ambiguous number")
    if mark or not cell:
        return mark
    if found.counts["has ."] and found.counts["has ,"] and not source.decimal:
        raise faults.ambiguous(cell, "number")
    mark = source.decimal or usual_mark(cell.text, source.separator)
    if mark is None:
        raise faults.ambiguous(cell, "number")
    if mark != "." or found.counts["has ,"]:
        message = (
            f"{cell}: {quoted(cell.text)} is read as having "
            f"{'decimals' if mark in cell.text else 'thousands'}, going by the "
            f"{'other columns' if source.decimal else 'separator'}. "
            f"If that is wrong, pass {faults.OPTIONS['number']}."
        )
        findings.append(
            Finding("decimal-assumed", "info" if source.decimal else "warning", message)
        )
    return mark


def _date_order(found: ColumnStats, findings: list[Finding]) -> str | None:
    order = _only_style(found, ("dmy", "mdy"))
    if order is None and "ambiguous date" in found.first:
        raise faults.ambiguous(found.first["ambiguous date"], "date")
    if cell := found.first.get("short year"):
        message = (
            f"{cell}: {quoted(cell.text)} is read with the year last, from 1969 to 2068. "
            'If the year comes first, pass date_order="ymd" (--date-order).'
        )
        findings.append(Finding("two-digit-years", "warning", message))
    return order
