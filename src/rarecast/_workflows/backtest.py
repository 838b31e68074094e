"""Backtest: for each period, train on the rows before it, and measure that model on the period."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from statistics import fmean

import numpy as np
from msgspec import structs

from rarecast._assessment.assess import segments_of
from rarecast._assessment.at_risk import with_time_at_risk
from rarecast._assessment.corroboration import measure_latest
from rarecast._assessment.labelled import score_labelled
from rarecast._assessment.labelling import with_labelling
from rarecast._core.column import Column, Roles
from rarecast._core.errors import DataError, UsageError
from rarecast._core.finding import Finding
from rarecast._core.runner import Progress, Runner
from rarecast._core.text import plural
from rarecast._core.time.duration import Duration, time_in_words
from rarecast._core.time.span import TimeRange
from rarecast._dataset.checks.follow_up import check_delay_covers_horizon
from rarecast._dataset.columns import with_joins
from rarecast._dataset.survey import survey
from rarecast._evaluation.classification import evaluate_scored
from rarecast._evaluation.intervals.design import event_design_effect
from rarecast._evaluation.periods.checks import Expectation
from rarecast._evaluation.periods.findings import fault_findings
from rarecast._evaluation.periods.timeline import PeriodScores, measure_timeline, together
from rarecast._evaluation.results import Corroboration, Decisions, Evidence, Explanation, Period
from rarecast._evaluation.segments.rows import with_small_ones_pooled
from rarecast._findings.labels import UNLABELLED_LEFT_OUT
from rarecast._findings.monitoring import NO_MORE_PERIODS, PERIODS_TOO_YOUNG, PERIODS_UNTRAINED
from rarecast._findings.refusals import enforce
from rarecast._findings.traits import (
    ABOUT_GAPS_IN_HISTORY,
    ABOUT_HIDDEN_OUTCOMES,
    ABOUT_THE_MEAN_PROBABILITY,
    ABOUT_THE_RULE,
    RESTATED_BY_A_BACKTEST,
)
from rarecast._metrics.tolerances import latest_start
from rarecast._model.artifact import Artifact
from rarecast._options import TrainOptions
from rarecast._policies.policy import Setting
from rarecast._policies.registry import policy_for
from rarecast._roles.periods import PeriodSpan, table_periods
from rarecast._roles.time_window import known_before, rows_between
from rarecast._roles.times import infer_time, stray_findings, time_range
from rarecast._rows.maturity import Maturity
from rarecast._rows.observation import Observation
from rarecast._rows.targets import TargetReader
from rarecast._scoring.at_risk import ExpectedRows
from rarecast._scoring.collectors import labelling_of
from rarecast._tables.table import Table
from rarecast._thresholds.choose import fixed_threshold, require_floor
from rarecast._thresholds.rules import Rule
from rarecast._workflows.replay import PeriodModel, Replay
from rarecast._workflows.train import train

# A period in which a column was lost is measured, to show what that would have cost.
_LOST_COLUMNS = frozenset({"newly-missing", "out-of-range", "unseen-category"})
# The earlier rows may share one time, since the back-test itself measures the model on later rows.
_NOT_FORWARD = frozenset({"validation-not-forward"})


def backtest(
    table: Table,
    options: TrainOptions,
    every: Duration,
    periods: int,
    runner: Runner,
    progress: Progress,
) -> tuple[Evidence, Replay]:
    """Measure the latest periods whose labels are known, and check that the results hold up."""
    if isinstance(periods, bool) or not isinstance(periods, Integral) or periods < 1:
        raise UsageError(f"periods is {periods!r}. Give a whole number, 1 or more.")
    progress("Reading the table", 0, 0)
    table = with_joins(table, options, runner)
    time, rule = _time_column(table, options, runner), options.rule
    every, extent = every.on("every", time), time_range(table, time, runner)
    every.check_period("every", time)
    policy = policy_for(rule, Setting(table, time=time, runner=runner))  # fails before any training
    # Survey the whole table, as no period's training checks the latest period's labels.
    reader = survey(table, options, runner, progress).table.reader.judging()
    check_delay_covers_horizon(reader.roles)
    all_spans = table_periods(table, time, extent, every, reader.roles, runner)
    spans, findings = _testable(table, all_spans, time, extent, every, options, reader)
    spans = spans[-periods:]
    policy.check_periods(every, spans, time)
    observed = Observation(reader.maturity if reader.delays else None, reader.blocks)
    by = options.by and table.find(options.by)
    period_options = replace(
        options, threshold=policy.in_periods(every), by=None, backtest_period=every
    )
    walk_forward = _WalkForward(
        table, time, extent, spans, period_options, runner, progress, by, reader.roles, observed
    )
    latest, measured, skipped, period_findings = walk_forward.run()
    findings = [
        *period_findings,
        *observed.findings,
        *findings,
        *_skipped_findings(time, periods, len(measured), skipped),
    ]

    whole = together(measured)
    segments = segments_of(whole.segments, latest)
    is_one_rule = not (rule.is_fitted or policy.rule.is_tallied)  # the same in every period
    evidence = evaluate_scored(
        {"model": whole.scored},
        decisions=Decisions(str(rule), {"model": fixed_threshold(rule) if is_one_rule else None}),
        classes=latest.model.classes,
        costs=rule.costs,
        subject="backtest",
        basis="test",
        random_state=options.random_state,
        flags=None if is_one_rule else {"model": whole.flags},
        by=None if segments is None else with_small_ones_pooled(segments, whole.scored.group),
        segment_column=by,
    )
    unmeasured = [Period(span.start, span.labelled, 0) for span in skipped]
    timeline = measure_timeline(time, every, measured, unmeasured, rule.costs)
    findings = [
        *fault_findings(timeline, evidence.estimates),
        *ABOUT_THE_MEAN_PROBABILITY.dropped_from(evidence.findings),
        *findings,
        *RESTATED_BY_A_BACKTEST.dropped_from(latest.record.findings),
    ]
    evidence = structs.replace(
        evidence,
        timeline=timeline,
        corroboration=_corroboration(measured, whole, spans, time, rule),
        findings=tuple(findings),
        explanation=Explanation(latest.record.importance),
        provenance=latest.record.provenance,
    )
    if at_risk := walk_forward.at_risk:
        evidence = with_time_at_risk(evidence, {"model": ExpectedRows.concatenate(at_risk)})
    labelling = labelling_of(reader, rule, spans)
    hidden_share = labelling.hidden_share or fmean(period.hidden_share for period in measured)
    evidence = with_labelling(evidence, structs.replace(labelling, hidden_share=hidden_share))
    return evidence, Replay(table, time, walk_forward.models[::-1])


def _corroboration(
    periods: Sequence[PeriodScores],
    whole: PeriodScores,
    spans: Sequence[PeriodSpan],
    time: Column,
    rule: Rule,
) -> Corroboration:
    """Gather the models' mean figures in training, and measure the latest periods alone."""
    labelled_share = 1 - sum(span.unlabelled for span in spans) / sum(span.rows for span in spans)
    trained = tuple(whole.expected.estimates.values())
    effect = event_design_effect(whole.scored)
    if not (first := latest_start([period.scored.events / effect for period in periods])):
        return Corroboration(trained, unlabelled_share=1 - labelled_share)
    latest = together(periods[first:])
    estimates = measure_latest(latest.scored, latest.flags, rule.costs)
    return Corroboration(trained, estimates, time_in_words(latest.start, time), 1 - labelled_share)


@dataclass(frozen=True)
class _WalkForward:
    """Training and scoring, as they would have been done at the start of each period."""

    table: Table
    time: Column
    extent: TimeRange
    spans: Sequence[PeriodSpan]
    options: TrainOptions
    runner: Runner
    progress: Progress
    by: str | None
    roles: Roles
    observed: Observation  # of the whole table, whose last time is today
    models: list[PeriodModel] = field(default_factory=list)  # of the scored periods, latest first
    at_risk: list[ExpectedRows] = field(default_factory=list)

    def run(self) -> tuple[Artifact, list[PeriodScores], dict[PeriodSpan, str], list[Finding]]:
        """Return the latest model, the periods' scores, why any was skipped, and findings.

        The latest period goes first. Its training reads every row that the earlier trainings do, so
        where an earlier one fails, the cause is too few rows and not a fault in the rows.
        """
        *earlier, last = self.spans
        try:
            latest = self._train(last, self.options)
        except DataError as error:
            start = time_in_words(last.start, self.time)
            raise DataError(
                f"Training on the rows before {start}: {error}", code=error.code
            ) from None
        assert latest.roles is not None
        # The periods' labels are all mature, and their intervals must rest on the same entity.
        roles = structs.replace(latest.roles, label_delay=None)
        options = replace(self.options, pos_label=latest.model.classes.positive)
        results, skipped = [self._score(last, latest, roles)], {}
        for span in reversed(earlier):
            try:
                artifact = self._train(span, options)
            except DataError as error:
                skipped[span] = str(error)
            else:
                results.insert(0, self._score(span, artifact, roles))
        by_code = {finding.code: finding for _, findings in results for finding in findings}
        return latest, [scores for scores, _ in results], skipped, list(by_code.values())

    def _train(self, span: PeriodSpan, options: TrainOptions) -> Artifact:
        earlier = known_before(self._before(span), self.roles, span.start).allowing(_NOT_FORWARD)
        artifact = train(earlier, options, self.runner, self._shown(span))
        require_floor(artifact.evidence.findings if artifact.evidence else (), earlier.allow)
        return artifact

    def _score(
        self, span: PeriodSpan, artifact: Artifact, roles: Roles
    ) -> tuple[PeriodScores, list[Finding]]:
        model, trained, blocks = artifact.model, artifact.evidence, self.observed.blocks
        assert trained is not None
        window = rows_between(
            self.table, self.time, span.first, np.nextafter(span.last, np.inf)
        ).allowing(_LOST_COLUMNS)
        history = self._before(span) if model.history else None
        self.models.append(PeriodModel(span, model, window, history, roles.target.name))
        rows = score_labelled(
            structs.replace(artifact, roles=roles),
            window,
            self.options.rule,
            self.runner,
            self._shown(span),
            history=history,
            by=self.by,
            check_drift=False,
            observed=replace(self.observed, blocks=blocks and blocks.within(span)),
            rows_in_all=sum(period.labelled for period in self.spans),
        )
        scores = rows.scores
        self.at_risk.extend([scores.at_risk.expected_by(model)] if scores.at_risk else [])
        scored = model.calibration.apply_to(scores.log_odds)
        expected = Expectation(
            {estimate.metric: estimate for estimate in trained.estimates}, model.decision
        )
        place = f"In the period from {time_in_words(span.start, self.time)}: "

        def placed(unplaced: Sequence[Finding]) -> list[Finding]:
            return [
                structs.replace(finding, message=place + finding.message) for finding in unplaced
            ]

        rule_findings = ABOUT_THE_RULE.among(trained.findings)
        findings = [
            # Only a floor fares differently from one period to the next.
            *(placed(rule_findings) if self.options.rule.is_floor else rule_findings),
            *placed(scores.tally.findings() if scores.tally else []),
            *placed(ABOUT_GAPS_IN_HISTORY.among(rows.findings)),  # if they were allowed
            *enforce(placed(ABOUT_HIDDEN_OUTCOMES.among(rows.findings)), self.table.allow),
        ]
        flags = scores.flags(model)
        period = PeriodScores(
            span.start,
            scored,
            flags,
            expected,
            span.partial,
            scores.segments,
            scores.labelling.hidden_share,
        )
        return period, findings

    def _before(self, span: PeriodSpan) -> Table:
        return rows_between(self.table, self.time, self.extent.first, span.start)

    def _shown(self, span: PeriodSpan) -> Progress:
        name = time_in_words(span.start, self.time)
        return lambda stage, done, total: self.progress(f"{name}: {stage}", done, total)


def _time_column(table: Table, options: TrainOptions, runner: Runner) -> Column:
    if options.time is None:
        raise UsageError("backtest needs to know when each row happened. Name that column as time.")
    name = table.find(options.time)
    if name == table.find(options.target):
        raise UsageError("target and time name the same column. Give each its own.")
    return infer_time(table, name, options.types, runner)


def _testable(
    table: Table,
    spans: Sequence[PeriodSpan],
    time: Column,
    extent: TimeRange,
    every: Duration,
    options: TrainOptions,
    reader: TargetReader,
) -> tuple[list[PeriodSpan], list[Finding]]:
    """Return the periods that have earlier labels to train on, and whose labels are all mature."""
    labelled, findings = [span for span in spans if span.labelled], stray_findings(extent, time)
    if len(labelled) < 2:
        raise DataError(
            f'{table.name}, column "{time.name}": with every={every}, the labelled rows fall in '
            f"{plural(len(labelled), 'period')}. A back-test needs one to train on and a later one "
            "to test. Give a shorter every (--every), or more rows."
        )
    mature, maturity = spans, reader.maturity if reader.delays else None
    if (delay := options.label_delay) is not None:
        maturity = Maturity(time, delay.on("label_delay", time), extent)
    if maturity:
        mature = [span for span in spans if span.last <= maturity.until]
        labelled = [span for span in mature if span.labelled]
        findings += _immature_findings(table.name, maturity, labelled, spans[len(mature) :])
    if unlabelled := sum(span.unlabelled for span in mature):
        findings.append(UNLABELLED_LEFT_OUT(target=options.target, unlabelled=unlabelled))
    return labelled[1:], findings


def _immature_findings(
    table: str, maturity: Maturity, labelled: Sequence[PeriodSpan], young: Sequence[PeriodSpan]
) -> list[Finding]:
    """Report the periods that are too young to judge. Raise DataError if no other can be tested."""
    if not young:
        return []
    rows, cause = sum(span.rows for span in young), maturity.cause
    start = time_in_words(young[0].start, maturity.time)
    if len(labelled) < 2:
        raise DataError(
            f"{table}: no period after the first has all its labels yet: {cause}. Give a "
            "shorter every (--every) or more rows, or check the delay."
        )
    return [PERIODS_TOO_YOUNG(rows=plural(rows, "row"), start=start, cause=cause)]


def _skipped_findings(
    time: Column, asked: int, tested: int, skipped: dict[PeriodSpan, str]
) -> list[Finding]:
    if tested == asked:
        return []
    if not skipped:
        return [NO_MORE_PERIODS(tested=tested, asked=asked)]
    span, cause = next(iter(skipped.items()))
    start = time_in_words(span.start, time)
    return [PERIODS_UNTRAINED(tested=tested, asked=asked, start=start, cause=cause)]
