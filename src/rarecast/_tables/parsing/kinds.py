"""Choosing a column's kind and style (decimal mark or date order) from its statistics."""

import re
import shlex

from rarecast._core.column import STRING_KINDS, Column, Kind
from rarecast._core.finding import Finding
from rarecast._tables.formats.source import Source
from rarecast._tables.names import listed, quoted
from rarecast._tables.options import OTHER_MARK, ReadOptions
from rarecast._tables.parsing import errors
from rarecast._tables.parsing.column_stats import MAX_DISTINCT, MAX_PHRASES, ColumnStats
from rarecast._tables.parsing.numbers import usual_mark

_VALUE_KINDS: tuple[Kind, ...] = ("number", "date", "time")
_MAX_BAD_CELL_FRACTION = 0.05
_FEW_WORDS = 3
_MIN_PHRASES, _MIN_UNREPEATED = 20, 0.4
_RANGE_LABEL = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?(\+|plus|(-|\u2013|to) ?\d+|(or|and) \w+)|(more|less|over|under)\b.*", re.I
)
_WITH_UNIT = re.compile(r"-?\d[\d.,]* ?([^\d\s.,]{1,8})")


def decide(
    name: str, stats: ColumnStats, kind: Kind | None, source: Source, options: ReadOptions
) -> tuple[Column, list[Finding]]:
    """Return how to read a column. ``kind`` is the one that was asked for, if any."""
    findings: list[Finding] = []
    if kind is None:
        kind = _infer_kind(stats)
        if kind == "category" and _is_free_text(stats):
            kind = "text"
        elif kind == "category":
            findings += _category_findings(name, stats)
        elif kind == "number" and (cell := stats.first.get("dotted code")):
            message = (
                f"{cell}: {quoted(cell.text)} is read as a number. If the column holds codes, in "
                f"which 041.1 is not 041.10, pass --types {shlex.quote(f'{name}=category')}."
            )
            findings.append(Finding("codes-as-numbers", "warning", message))
    decimal = thousands = order = None
    if kind == "number":
        decimal = options.decimal_mark or _decimal(stats, source, findings)
        if decimal and stats.counts[f"has {OTHER_MARK[decimal]}"]:
            thousands = OTHER_MARK[decimal]
        findings += _unit_findings(name, stats)
    elif kind == "date":
        order = options.date_order or _date_order(stats, findings)
    if kind not in STRING_KINDS and (cell := stats.first.get("placeholder")):
        message = (
            f"{cell}: {quoted(cell.text)} and the like are read as missing "
            f"({stats.counts['placeholder']:,} in all)."
        )
        findings.append(Finding("placeholders-as-missing", "info", message))
    return Column(name, kind, decimal, thousands, order, options.missing_spellings), findings


def is_mixed(stats: ColumnStats) -> bool:
    """Say whether a column has cells of more than one kind."""
    return sum(stats.counts[trait] > 0 for trait in (*_VALUE_KINDS, "word", "boolean")) > 1


def _infer_kind(stats: ColumnStats) -> Kind:
    counts = stats.counts
    kind = max(_VALUE_KINDS, key=counts.__getitem__)
    others = [trait for trait in (*_VALUE_KINDS, "word", "boolean") if trait != kind]
    if kind == "number" and stats.numbers <= {0, 1}:
        others.remove("boolean")
    others = [trait for trait in others if counts[trait]]
    if counts["category"] or (kind == "number" and counts["code"] and not counts["fraction"]):
        return "category"
    if not others:
        only_placeholders = counts["placeholder"] and not counts[kind] + counts["boolean"]
        return "category" if only_placeholders else kind
    if _are_bad_cells(stats, kind, sum(counts[trait] for trait in others)):
        raise errors.wrong_kind(stats.first[others[0]], kind)
    return "category"


def _is_free_text(stats: ColumnStats) -> bool:
    """Say whether the cells are phrases, and too varied to be a category's levels.

    Distinct values are counted where possible, so that a stock answer cannot hide the rest.
    """
    counts, distinct = stats.counts, min(len(stats.phrases), MAX_PHRASES)
    unrepeated = sum(count == 1 for count in stats.phrases.values())
    if distinct < MAX_PHRASES and unrepeated < max(_MIN_PHRASES, _MIN_UNREPEATED * distinct):
        return False
    if len(stats.others) < MAX_PHRASES and counts["word"] > counts["number"]:
        return 2 * distinct >= len(stats.others)
    return 3 * counts["phrase"] >= sum(counts[trait] for trait in (*_VALUE_KINDS, "word"))


def _are_bad_cells(stats: ColumnStats, kind: Kind, others: int) -> bool:
    """Say whether the cells of other kinds are mistakes, rather than signs of a category."""
    matching = stats.counts[kind] + (stats.counts["boolean"] if stats.numbers <= {0, 1} else 0)
    if kind != "number":
        return matching > others and (
            len(stats.words) < MAX_DISTINCT or others <= _MAX_BAD_CELL_FRACTION * matching
        )
    if len(stats.words) >= MAX_DISTINCT:
        return bool(stats.counts["fraction"]) and others <= _MAX_BAD_CELL_FRACTION * matching
    if len(stats.numbers) >= MAX_DISTINCT:
        return matching > others or len(stats.words) <= _FEW_WORDS
    if stats.counts["fraction"] and len(stats.numbers) > len(stats.words) and matching > others:
        return True
    if stats.words and all(_RANGE_LABEL.fullmatch(word) for word in stats.words):
        return False
    return others <= _MAX_BAD_CELL_FRACTION * matching or (others == 1 and len(stats.numbers) > 1)


def _category_findings(name: str, stats: ColumnStats) -> list[Finding]:
    counts = stats.counts
    as_number = f"--types {shlex.quote(f'{name}=number')}"
    if counts["code"] and not counts["word"]:
        cell = stats.first["code"]
        message = (
            f"{cell}: {quoted(cell.text)} would not survive as a number, so the column is read as "
            f"categories. If it holds quantities, pass {as_number}."
        )
        return [Finding("codes-kept", "info", message)]
    if len(stats.words) < MAX_DISTINCT:
        return []
    units = {unit[1] if (unit := _WITH_UNIT.fullmatch(word)) else None for word in stats.words}
    values = sum(counts[kind] for kind in _VALUE_KINDS)
    if values < counts["word"] and (len(units) > 1 or None in units):
        return []
    cell = stats.first["word"]
    message = (
        f"{cell}: the column is read as categories because of cells such as {quoted(cell.text)}. "
        "If it holds numbers or dates, remove the text from those cells."
    )
    return [Finding("numbers-as-categories", "warning", message)]


def _unit_findings(name: str, stats: ColumnStats) -> list[Finding]:
    units = stats.units if "%" in stats.units else stats.units - {""}
    if len(units) < 2:
        return []
    message = (
        f"Column {quoted(name)} mixes {listed(unit or 'no sign' for unit in sorted(units))}. "
        "5% is read as 0.05, and currencies are not converted: check that the rows agree."
    )
    return [Finding("mixed-units", "warning", message)]


def _only_style(stats: ColumnStats, styles: tuple[str, str]) -> str | None:
    seen = sorted((s for s in styles if stats.counts[s]), key=stats.counts.__getitem__)
    if len(seen) > 1:
        raise errors.mixed_styles({style: stats.first[style] for style in seen})
    return seen[0] if seen else None


def _decimal(stats: ColumnStats, source: Source, findings: list[Finding]) -> str | None:
    mark = _only_style(stats, (".", ","))
    cell = stats.first.get("ambiguous number")
    if mark or not cell:
        return mark
    if stats.counts["has ."] and stats.counts["has ,"] and not source.decimal:
        raise errors.ambiguous(cell, "number")
    mark = source.decimal or usual_mark(cell.text, source.separator)
    if mark is None:
        raise errors.ambiguous(cell, "number")
    if mark != "." or stats.counts["has ,"]:
        message = (
            f"{cell}: {quoted(cell.text)} is read as having "
            f"{'decimals' if mark in cell.text else 'thousands'}, going by the "
            f"{'other columns' if source.decimal else 'separator'}. "
            f"If that is wrong, pass {errors.OPTIONS['number']}."
        )
        findings.append(
            Finding("decimal-assumed", "info" if source.decimal else "warning", message)
        )
    return mark


def _date_order(stats: ColumnStats, findings: list[Finding]) -> str | None:
    order = _only_style(stats, ("dmy", "mdy"))
    if order is None and "ambiguous date" in stats.first:
        raise errors.ambiguous(stats.first["ambiguous date"], "date")
    if cell := stats.first.get("short year"):
        message = (
            f"{cell}: {quoted(cell.text)} is read with the year last, from 1969 to 2068. "
            'If the year comes first, pass date_order="ymd" (--date-order).'
        )
        findings.append(Finding("two-digit-years", "warning", message))
    return order
