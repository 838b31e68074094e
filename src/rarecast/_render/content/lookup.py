"""Access to the evidence by model and metric."""

from dataclasses import replace
from functools import cached_property

from rarecast._assessment.checks import CheckResult, Verdict, asked_rule, decide_checks, verdict_of
from rarecast._core.finding import Finding, relevant_to
from rarecast._core.time.duration import Duration
from rarecast._evaluation.estimates import deciding_metric
from rarecast._evaluation.results import Comparison, Estimate, Evidence, Period
from rarecast._findings.conclusions import Conclusions, conclusions_of
from rarecast._metrics.catalogue import METRICS
from rarecast._render.content.numbers import metric_value
from rarecast._thresholds.rules import Rule, parse_rule


class Lookup:
    """Evidence indexed by model and metric."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.models = list(dict.fromkeys(estimate.model for estimate in evidence.estimates))
        self.confidence = f"{evidence.confidence_level * 100:g}%"
        self._estimates = {(e.metric, e.model): e for e in evidence.estimates}
        self._comparisons = {(c.metric, c.model): c for c in evidence.comparisons}

    @property
    def compares_strategies(self) -> bool:
        """Whether this is the result of `compare`, whose models have fixed names."""
        return bool(self.evidence.fit_seconds)

    @property
    def is_backtest(self) -> bool:
        """Whether each period was scored by a model of its own."""
        return self.evidence.subject == "backtest"

    @cached_property
    def rule(self) -> Rule | None:
        """The rule that was asked for; None for a number, which need not be a probability."""
        return asked_rule(self.evidence, self.lead)

    @property
    def queue(self) -> Rule | None:
        """The rule, if it is a queue. In a back-test, one with no ``per`` runs once a period."""
        rule, timeline = self.rule, self.evidence.timeline
        if rule is None or not rule.is_queue:
            return None
        if self.is_backtest and timeline and rule.per is None:
            return replace(rule, per=Duration.of("every", timeline.every))
        return rule

    @property
    def has_threshold_to_move(self) -> bool:
        """Whether another threshold on these scores would be an alternative to the decisions."""
        other_rules = self.evidence.rules.values()
        rules = [self.evidence.threshold_rule, *other_rules] if other_rules else []
        has_queue = self.queue or any(parse_rule(rule).is_queue for rule in filter(None, rules))
        return not (has_queue or self.is_backtest)

    @cached_property
    def lead(self) -> str:
        """The model that the summary describes: the best one, or the default strategy."""
        if self.compares_strategies:
            return "default"
        if self.evidence.overlaps and not self.best(deciding_metric(self.evidence.estimates)):
            return self.models[0]  # a challenger that only ties does not replace the model in use
        if self.evidence.lead:
            return self.evidence.lead.model
        return (self.best(deciding_metric(self.evidence.estimates)) or self.models or ["model"])[0]

    def estimate(self, metric: str, model: str | None = None) -> Estimate:
        """Return a model's estimate, by default the lead's; a missing one counts as undefined."""
        model = self.lead if model is None else model
        return self._estimates.get((metric, model), Estimate(model, metric, None))

    def in_period(self, period: Period, metric: str) -> Estimate:
        """Return the lead's estimate for one period."""
        matching = (e for e in period.estimates if (e.metric, e.model) == (metric, self.lead))
        return next(matching, Estimate(self.lead, metric, None))

    def value(self, metric: str, model: str | None = None) -> float | None:
        """Return the bare number."""
        return self.estimate(metric, model).estimate

    def shown(self, metric: str, model: str | None = None) -> str:
        """Return the number as text."""
        return metric_value(metric, self.value(metric, model))

    def base_rate_sentence(self) -> str:
        """Set the lead's mean probability beside the event rate."""
        return (
            f"They average {self.shown('mean_probability')}, and "
            f"{self.shown('event_rate')} of the cases are events."
        )

    def counts(self, model: str | None = None) -> list[float]:
        """Return tp, fp, fn and tn."""
        return [self.value(metric, model) or 0.0 for metric in ("tp", "fp", "fn", "tn")]

    def lead_findings(self) -> list[Finding]:
        """Return the findings, except those about a model other than the leading one."""
        return relevant_to(self.lead, self.evidence.findings)

    @cached_property
    def known(self) -> Conclusions:
        """What the findings establish about the lead."""
        return conclusions_of(self.lead_findings())

    @cached_property
    def checks(self) -> dict[str, CheckResult]:
        """The answer to each question about the lead."""
        return decide_checks(self.evidence, self.lead)

    def best(self, metric: str) -> list[str]:
        """Return the models with the best value; none where all tie or none is better."""
        pick = {"higher": max, "lower": min}.get(METRICS[metric].direction or "")
        values = {m: v for m in self.models if (v := self.value(metric, m)) is not None}
        if pick is None or len(set(values.values())) < 2:
            return []
        return [model for model, value in values.items() if value == pick(values.values())]

    def comparison(self, metric: str, model: str) -> Comparison | None:
        """Return a model's difference from the baseline."""
        return self._comparisons.get((metric, model))

    def verdict(self, metric: str, model: str) -> Verdict:
        """Say whether a model is better or worse than the baseline on a metric, beyond chance."""
        return verdict_of(self.comparison(metric, model))
