"""Giving a training table its history features: of its entities, and of its related tables."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._dataset.checks.leaks import leaking_numbers
from rarecast._dataset.prepare import PreparedData
from rarecast._dataset.survey import Survey
from rarecast._findings.history import RELATED_LEAKS, RELATED_UNUSED
from rarecast._findings.refusals import enforce
from rarecast._history.extension import FeatureColumns, extended
from rarecast._history.spec import HistorySpec
from rarecast._options import TrainOptions
from rarecast._tables.names import listed, quoted
from rarecast._training.features.entities import EntityHistory, LastReading
from rarecast._training.features.related import RelatedHistory
from rarecast._training.features.related_columns import RelatedColumns
from rarecast._training.features.screening import distinct, screen, with_inputs
from rarecast._training.pilot import pilot_sample


class HistoryStep:
    """Chooses the features, computes them for every row, and adds them to the inputs."""

    def __init__(self, survey: Survey, options: TrainOptions) -> None:
        table, roles = survey.source, survey.table.reader.roles
        self._table, self._span, self._reading = table, survey.span, LastReading(table)
        # Labels in a related table would count before they were known.
        ignored = [*options.ignore, roles.target.name, *(c.name for c in roles.labels.columns)]
        types = {**(table.options.types or {}), **options.types}
        types = {name: kind for name, kind in types.items() if not table.has(name)}
        self._related = [
            RelatedColumns(table, name, relation, roles.time, ignored, types, survey.table.runner)
            for name, relation in options.related.items()
            if relation.time and roles.time
        ]

    def __call__(self, data: PreparedData) -> PreparedData:
        """Return the data with the features that help, if any do."""
        if data.history is None:
            return data
        spec, columns, findings = self._chosen(data, data.history)
        sample, bound = data.uniform_sample, data.table
        findings = enforce(findings, self._table.allow)
        if not columns:
            return replace(data, history=spec, findings=(*data.findings, *findings))
        values = np.vstack([c.at(sample.targets.position, bound.runner) for c in columns])
        of_related = slice(len(spec.features), None)
        names = [feature.name for feature in spec.all_features][of_related]
        if leaking := leaking_numbers(sample, names, values[of_related]):
            findings += enforce([RELATED_LEAKS(names=quoted(leaking[0]))], self._table.allow)
        parts = zip(extended(self._table, columns).parts, bound.parts, strict=True)
        return replace(
            with_inputs(data, sample, spec.all_features, values),
            table=replace(bound, parts=[(part, start) for part, (_, start) in parts]),
            history=spec,
            findings=(*data.findings, *findings),
        )

    def _chosen(
        self, data: PreparedData, spec: HistorySpec
    ) -> tuple[HistorySpec, Sequence[FeatureColumns], list[Finding]]:
        progress, sample = data.table.progress, pilot_sample(data)
        assert sample.targets.time is not None
        progress("Reading the history", 0, 0)
        own = [EntityHistory(data, spec, self._reading)] if data.entities else []
        related = [RelatedHistory(data, spec, self._table, self._span, r) for r in self._related]
        taken = set(self._table.columns)
        sources: list[EntityHistory | RelatedHistory] = [*own, *related]
        tried = [distinct(s.candidates(sample), sample.targets.time, taken) for s in sources]
        progress("Choosing history features", 0, 0)
        chosen = screen(data, sample, tried)
        progress("Computing history", 0, 0)
        spec, columns, findings = own[0].kept(chosen.pop(0)) if own else (spec, [], [])
        for table, features in zip(related, chosen, strict=True):
            kept, more_columns, more_findings = table.kept(features)
            spec = structs.replace(spec, related=(*spec.related, kept))
            columns, findings = columns + more_columns, findings + more_findings
        if unused := [table.name for table in spec.related if not table.features]:
            findings.append(RELATED_UNUSED(names=listed(unused)))
        return spec, columns, findings
