"""The building blocks of a report: tables, figures and answers. No string here is markup."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

Tone = Literal["plain", "good", "caution"]


@dataclass(frozen=True)
class Figure:
    """A value in a table, with small print (its interval) for the formats that have room."""

    text: str
    detail: str = ""
    best: bool = False

    def __str__(self) -> str:
        return self.text


Row = Sequence[str | Figure]


@dataclass(frozen=True)
class ReportTable:
    """A table whose first column names its rows. Columns of figures are right-aligned."""

    title: str
    header: Sequence[str]  # empty for a list of names and values
    rows: Sequence[Row]
    note: str = ""
    headings: Mapping[int, str] = field(default_factory=dict)  # by the first row of their group

    @property
    def flush_right(self) -> list[bool]:
        """For each column, whether it holds figures."""
        return [isinstance(cell, Figure) for cell in self.rows[0]]


@dataclass(frozen=True)
class Point:
    """A question that a reader has, and its answer."""

    question: str
    answer: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Answer:
    """What a report opens with."""

    subject: str
    headline: str
    points: Sequence[Point]
    key_figures: Sequence[Figure] = ()  # each with its caption as the detail
    key_caption: str = ""
