"""What a store holds. docs/reference/store.md describes it, and every later release must open it.

A new field needs a default. Any other change needs a new `FORMAT`, and a migration.
"""

from typing import Any

from msgspec import Struct

from rarecast._core.column import Column
from rarecast._core.label import Classes, Label

FORMAT = 1
RECORDS = ""  # stands for the records, where a related table's name could be

Cells = dict[str, Any]

# {key} is the database's type for a primary key of 64 bits.
TABLES = (
    "CREATE TABLE rarecast_store (format INTEGER NOT NULL, secret TEXT NOT NULL, layout TEXT)",
    "CREATE TABLE rarecast_changes (total BIGINT NOT NULL)",
    """CREATE TABLE rarecast_rows (
        number {key} PRIMARY KEY,
        change BIGINT NOT NULL,
        source TEXT NOT NULL,
        id TEXT,
        cells TEXT NOT NULL,
        outcome TEXT NOT NULL,
        answer TEXT,
        period BIGINT,
        entity BIGINT,
        priority DOUBLE PRECISION
    )""",
    "CREATE INDEX rarecast_by_change ON rarecast_rows (change)",
    "CREATE UNIQUE INDEX rarecast_by_id ON rarecast_rows (source, id) WHERE id IS NOT NULL",
    "CREATE INDEX rarecast_related ON rarecast_rows (source, number) WHERE source <> ''",
    """CREATE INDEX rarecast_queue ON rarecast_rows (period, priority DESC, number)
        WHERE period IS NOT NULL""",
)


class Layout(Struct, frozen=True):
    """The columns of a store's tables, and their roles."""

    target: str
    classes: Classes
    id: str | None = None  # the records' own key; None where the service makes the ids
    time: Column | None = None
    weight: str | None = None  # the column of sampling weights
    label_time: Column | None = None  # on whose clock the labels' times are
    label_delay: str | float | None = None  # a `Duration`'s value
    # The names that models have given to label_time, blocked, logged and audited.
    roles: dict[str, str] = {}
    # By table and name. A column with a `Column` is stored in one plain spelling, whatever was
    # sent. Any other is stored as it was sent.
    columns: dict[str, dict[str, Column | None]] = {}
    filled_from: dict[str, str] = {}  # by table: identifies the files that were last added


class Outcome(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known of a record's label."""

    served: bool = False  # whether it came in a request, and not from a file
    event: bool | None = None
    label_time: float | None = None  # in the unit of times, on the clock of `Layout.label_time`
    was_sent: bool = False  # whether the label came in a request
    is_tentative: bool = False  # whether a label came with no time, and corrected no other
    blocked: bool = False
    audited: bool = False
    logged: float | None = None  # the probability that it was given

    def is_event(self, fills_silence: bool) -> bool | None:
        """Return the label; with ``fills_silence``, False for a record let through with none."""
        is_silent = fills_silence and self.event is None and self.served and not self.blocked
        return False if is_silent else self.event


class Score(Struct, frozen=True, omit_defaults=True, gc=False):
    """What one model made of a record."""

    model: str
    probability: float | None = None
    prediction: Label | None = None
    action: str | None = None


class StoredAnswer(Struct, frozen=True, omit_defaults=True):
    """The answer that a record got, to be given again, and any challenger's score."""

    score: Score
    details: dict[str, Any] = {}  # the other fields of the prediction
    shadow: Score | None = None


class Entry(Struct, frozen=True):
    """A record's entry for a queue."""

    period: int
    entity: int
    priority: float


class Row(Struct, frozen=True):
    """A record, or a row of a related table."""

    source: str
    id: str | None
    cells: Cells
    outcome: Outcome = Outcome()
    answer: StoredAnswer | None = None  # None until the record has been given a probability
    entry: Entry | None = None
    number: int = 0  # its place in the store; 0 until it is written
    change: int = 0  # when it was last written, counted in the store's changes
