"""The tally of a policy that decides each row alone, but needs more of it than its score."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from rarecast._core.arrays import Bools, Ints
from rarecast._core.finding import Finding
from rarecast._evaluation.flags import Flags
from rarecast._metrics.scores import Scored
from rarecast._policies.order import WEIGHTED, Candidates, candidates


@dataclass(frozen=True)
class RowTally:
    """The rows that are flagged or are events, in order, and the weight of all the others."""

    rows: Candidates
    decided: Flags

    @classmethod
    def of(cls, position: Ints, scored: Scored, flagged: Bools) -> "RowTally":
        """Tally one batch, given its rows' places in the table and their probabilities."""
        kept, none = flagged | scored.event, np.zeros_like(position)
        rows = candidates(position, none, none, scored.score, WEIGHTED)
        rows["probability"], rows["weight"] = scored.score, scored.weights
        cases = Flags.of(scored, flagged).cases.take(kept)
        return cls(rows[kept], Flags(cases, float(scored.weights[~kept].sum())))

    @classmethod
    def merge(cls, parts: Sequence["RowTally"]) -> "RowTally":
        """Join the tallies of separate rows."""
        rows = np.concatenate([part.rows for part in parts])
        return cls(rows, Flags.concatenate([part.decided for part in parts]))

    @property
    def flagged(self) -> Candidates:
        """The rows that are flagged."""
        return self.rows.compress(self.decided.cases.score > 0)

    @property
    def cases(self) -> tuple[Candidates, Scored]:
        """The rows that are flagged or are events, with a score of 1 where they are flagged."""
        return self.rows, self.decided.cases

    def flags(self, positions: Ints | None = None) -> Flags:
        """Return the decisions. Segments need the ``positions`` of all the rows, in order."""
        entry = None if positions is None else positions.searchsorted(self.rows["position"])
        return replace(self.decided, entry=entry)

    def within(self, whole: "RowTally") -> "RowTally":
        """Return this tally, as no decision depends on a weight."""
        return self

    def findings(self) -> list[Finding]:
        """Report nothing: every row can be decided."""
        return []

    def timeline(self, tallies: Mapping[str, "RowTally"], confidence: float) -> None:
        """Give no periods."""
