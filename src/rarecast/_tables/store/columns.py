"""The columns that a store adds to its records, and their names."""

from dataclasses import dataclass

import polars as pl

from rarecast._core.column import Column, LabelColumns
from rarecast._core.errors import UsageError
from rarecast._core.label import Label
from rarecast._core.text import text_key
from rarecast._store.format import RECORDS, Layout

_OF_SCORES = ("prediction", "action", "model")
_OWN_COLUMNS = (
    *("id", "label_time", "probability", "prediction", "action", "blocked", "audited", "model"),
    *("shadow_probability", *(f"shadow_{name}" for name in _OF_SCORES)),
)
OF_ROLES = {"label_time": "label_time", "blocked": "blocked", "logged": "probability"}
OF_ROLES |= {"audited": "audited"}
_WALL_CLOCK = Column("", "date", zones=("UTC",))


def label_clock(layout: Layout) -> Column:
    """Return the column on whose clock the labels' times are."""
    return layout.label_time or _WALL_CLOCK


def label_values(layout: Layout) -> pl.Series:
    """Return the target's cells for a non-event and for an event."""
    return pl.Series([layout.classes.negative, layout.classes.positive], strict=False)


@dataclass(frozen=True)
class StoreColumns:
    """The names of the columns that a store adds to its records."""

    layout: Layout
    names: dict[str, str]  # by their usual names; a record's own column keeps such a name
    identity: str = ""  # of the store and its copies
    last_number: int = 0  # of the records, when the table was opened

    @classmethod
    def of(cls, layout: Layout) -> "StoreColumns":
        """Name the columns."""
        taken = {*map(text_key, layout.columns.get(RECORDS, ())), text_key(layout.target)}
        names = {}
        for usual in _OWN_COLUMNS:
            name = usual
            while name in taken or OF_ROLES.get(layout.roles.get(name, ""), usual) != usual:
                name += "_"
            names[usual] = name
        return cls(layout, names | ({"id": layout.id} if layout.id else {}))

    @property
    def added(self) -> dict[str, str]:
        """The usual name of each added column. A role is also there under a model's name for it."""
        own = {name: usual for usual, name in self.names.items() if name != self.layout.id}
        roles = {name: OF_ROLES[role] for name, role in self.layout.roles.items()}
        return {self.layout.target: "target"} | own | roles

    def event(self, pos_label: object) -> Label:
        """Return the event's label. Refuse another, under which silence would be misread."""
        classes = self.layout.classes
        if pos_label is not None and not classes.is_event(str(pos_label)):
            raise UsageError(
                f'The store\'s event is "{classes.positive}". Leave out pos_label (--pos-label).'
            )
        return classes.positive

    @property
    def label_values(self) -> pl.Series:
        """The target's cells for a non-event and for an event."""
        return label_values(self.layout)

    @property
    def labels(self) -> LabelColumns:
        """The columns about the labels. Their times mean nothing unless the records have one."""
        names, time = self.names, self.layout.label_time
        return LabelColumns(
            time and Column(names["label_time"], time.kind, zones=time.zones),
            blocked=Column(names["blocked"], "category"),
            logged=Column(names["probability"], "number"),
            audited=Column(names["audited"], "category"),
        )
