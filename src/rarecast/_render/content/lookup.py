"""Access to the evidence by model and metric."""

from collections.abc import Sequence
from functools import cached_property

from rarecast._assessment.checks import CheckResult, Verdict, asked_rule, decide_checks, verdict_of
from rarecast._assessment.corroboration import by_metric
from rarecast._core.finding import Finding, relevant_to
from rarecast._evaluation.estimates import deciding_metric
from rarecast._evaluation.money.totals import ActionOutcome, Cost
from rarecast._evaluation.results import Comparison, Estimate, Evidence, Period
from rarecast._findings.conclusions import Conclusions, conclusions_of
from rarecast._metrics.catalogue import METRICS
from rarecast._metrics.statistic import NO_THRESHOLD
from rarecast._render.content.numbers import metric_value
from rarecast._thresholds.rules import Rule, parse_rule


class Lookup:
    """Evidence indexed by model and metric."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.models = list(dict.fromkeys(estimate.model for estimate in evidence.estimates))
        self.confidence = f"{evidence.confidence_level * 100:g}%"
        self._estimates = {(e.metric, e.model): e for e in evidence.estimates}
        self._comparisons = {(c.metric, c.model): c for c in evidence.contrast.comparisons}

    @property
    def compares_strategies(self) -> bool:
        """Whether this is the result of `compare`, whose models have fixed names."""
        return bool(self.evidence.contrast.fit_seconds)

    @property
    def is_backtest(self) -> bool:
        """Whether each period was scored by a model of its own."""
        return self.evidence.subject == "backtest"

    @cached_property
    def rule(self) -> Rule | None:
        """The rule that was asked for; None for a number, which need not be a probability."""
        return asked_rule(self.evidence, self.lead)

    @property
    def rule_in_force(self) -> Rule | None:
        """The rule that the threshold follows: the one asked for, or else its fallback."""
        fallback = self.evidence.decisions.fallback_rules.get(self.lead)
        return parse_rule(fallback) if fallback else self.rule

    @property
    def abandoned_rule(self) -> Rule | None:
        """The rule that was asked for, if the rows could not support it."""
        return self.rule if self.lead in self.evidence.decisions.fallback_rules else None

    @property
    def rule_costs(self) -> dict[str, float]:
        """What the decisions of each model cost under its rule."""
        costs = self.evidence.decisions.costs
        return {cost.model: cost.total for cost in costs if cost.policy == "rule"}

    @property
    def lead_costs(self) -> dict[str, Cost]:
        """What the lead's rows cost under each policy."""
        return {c.policy: c for c in self.evidence.decisions.costs if c.model == self.lead}

    @property
    def action_outcomes(self) -> list[ActionOutcome]:
        """The rows that the lead gave each named action; none if that is not known."""
        return [o for o in self.evidence.decisions.actions if o.model == self.lead]

    def threshold(self, model: str | None = None) -> float | None:
        """Return the threshold at which a model, by default the lead, was measured."""
        return self.evidence.decisions.thresholds.get(self.lead if model is None else model)

    @property
    def has_threshold_to_move(self) -> bool:
        """Whether another threshold on these scores would be an alternative to the decisions."""
        rules = (asked_rule(self.evidence, model) for model in self.models)
        has_none = any(rule and (rule.is_tallied or rule.actions) for rule in rules)
        is_fixed = self.is_backtest or has_none or self.evidence.labelling.hidden_share
        return not (is_fixed or any(map(self.lacks_threshold, self.models)))

    def lacks_threshold(self, model: str | None = None) -> bool:
        """Say whether a model, by default the lead, has scores but nothing to cut them at."""
        return self.estimate("tp", model).reason == NO_THRESHOLD

    @cached_property
    def deciding_metric(self) -> str:
        """The metric that ranks the models. A stored report keeps the one that it was made with."""
        lead = self.evidence.contrast.lead
        return lead.metric if lead else deciding_metric(self.evidence.estimates)

    @cached_property
    def lead(self) -> str:
        """The model that the summary describes: the best one, or the default strategy."""
        if self.compares_strategies:
            return "default"
        contrast, best = self.evidence.contrast, self.best(self.deciding_metric)
        if contrast.overlaps and not best:
            return self.models[0]  # a challenger that only ties does not replace the model in use
        return contrast.lead.model if contrast.lead else (best or self.models or ["model"])[0]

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

    def lately(self, check: CheckResult, *metrics: str) -> str:
        """Give figures of the latest rows, as a sentence to append, if those decided a check."""
        section = self.evidence.corroboration
        latest = by_metric(section.latest, self.lead)
        figures = [
            _clause(latest[metric])
            for metric in metrics
            if metric in latest and check.reason in ("failed lately", "unconfirmed lately")
        ]
        return f" From {section.latest_from} on: {', '.join(figures)}." if figures else ""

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
        return best_models([self.estimate(metric, model) for model in self.models])

    def comparison(self, metric: str, model: str) -> Comparison | None:
        """Return a model's difference from the baseline."""
        return self._comparisons.get((metric, model))

    def verdict(self, metric: str, model: str) -> Verdict:
        """Say whether a model is better or worse than the baseline on a metric, beyond chance."""
        return verdict_of(self.comparison(metric, model))


def _clause(estimate: Estimate) -> str:
    title, value = METRICS[estimate.metric].title, metric_value(estimate.metric, estimate.estimate)
    return f"{title if title.isupper() else title.lower()} {value}"


def best_models(estimates: Sequence[Estimate]) -> list[str]:
    """Return the models with the best of these estimates of one metric; none where all tie."""
    values = {e.model: e.estimate for e in estimates if e.estimate is not None}
    if len(set(values.values())) < 2:
        return []
    pick = {"higher": max, "lower": min}.get(METRICS[estimates[0].metric].direction or "")
    return [model for model, value in values.items() if pick and value == pick(values.values())]
