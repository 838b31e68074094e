"""Each kind of rule and its results, in words."""

from dataclasses import dataclass, replace

from rarecast._core.text import plural
from rarecast._core.time.duration import Duration
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.numbers import PERIOD_NOUNS, period_noun
from rarecast._thresholds.formulas import CostFormula
from rarecast._thresholds.rules import Rule

_MIN_EVENTS_SHOWN = 1
_AIMS = {
    "f1": "for the best F1",
    "fbeta": "for the best F{rule.value:g}",
    "mcc": "for the best Matthews correlation",
    "youden": "for the best balanced accuracy",
    "accuracy": "for the best accuracy",
    "min_precision": "to aim at {limit}",
    "min_recall": "to aim at {limit}",
    "max_fpr": "to flag at most {share} of the non-events",
    "max_flag_rate": "to flag at most {share} of the cases",
}
_LIMITS = {
    "min_precision": "a precision of {share} or more",
    "min_recall": "a recall of {share} or more",
    "max_fpr": "a false-positive rate of {share} or less",
}


@dataclass(frozen=True)
class RuleWords:
    """How a report speaks of a rule that decides each row alone, by a threshold or by costs."""

    results: Lookup
    noun = "rule"
    metrics_title = "At the threshold"
    headline_has_rates = False  # whether the headline gives the precision and the recall

    def headline(self) -> tuple[str, list[Figure], str]:
        """Return the headline, the key figures and their caption."""
        tp, fp, fn, _ = self.results.counts()
        total, base = sum(self.results.counts()), 1000
        while 0 < (tp + fn) / total * base < _MIN_EVENTS_SHOWN:
            base *= 10
        *shown, events = _rounded(*(n / total * base for n in (tp, fp, fn)))
        flagged, caught, _, missed = shown
        headline = (
            f"Of every {base:,} cases, {flagged} {'is' if flagged == '1' else 'are'} flagged. "
            f"That catches {caught} of the {events} events and misses {missed}."
        )
        return headline, _key_figures(shown), f"Of every {base:,} cases"

    def when_flagged(self) -> str:
        """Say which cases the rule flags."""
        results = self.results
        threshold = results.evidence.saved_thresholds.get(results.lead)
        rule, abandoned = results.rule_in_force, results.abandoned_rule
        if rule and rule.is_tallied:
            return f"When its rule says so: {rule}."
        if threshold is None and rule and not rule.costs:
            when = "When it reaches the threshold of its period's model"
        elif threshold is None:
            when = "When letting it pass is expected to cost more than flagging it"
        elif results.known.scores_are_labels:
            when, rule = "When its predicted label is the event's", None
        else:
            when = f"When it scores {numbers.cut(threshold)} or more"
        aim = _aim(rule) if rule else ""
        instead = f", as {floor_in_words(abandoned)} could not be promised" if abandoned else ""
        return f"{when}{aim}{instead}."

    def note(self) -> str:
        """Say what the counts are of, where that is not plain."""
        return ""


@dataclass(frozen=True)
class _QueueWords(RuleWords):
    rule: Rule
    noun = "queue"
    metrics_title = "In the queue"
    headline_has_rates = True

    def headline(self) -> tuple[str, list[Figure], str]:
        results, size = self.results, f"{self.rule.value:,.0f}{self._for_each_period}"
        if results.value("tp") is None:
            return f"The queue of {size} has not been measured yet.", [], ""
        caught = "There are no events to catch."
        if results.value("recall") is not None:
            caught = f"They catch {results.shown('recall')} of the events."
        headline = (
            f"In a queue of {size}, {results.shown('precision')} of the alerts are real. {caught}"
        )
        tp, fp, fn, _ = results.counts()
        figures = _key_figures([numbers.count(count) for count in (tp + fp, tp, fp, fn)])
        return headline, figures, f"In all{self._counting}"

    def when_flagged(self) -> str:
        rule = self.rule
        scope = "the rows scored together" if rule.per is None else f"its {_period(rule.per)}"
        if rule.costs:
            entity = f', with one place for each "{rule.one_per}"' if rule.one_per else ""
            return (
                f"When its expected saving is among the top {rule.value:,.0f} of {scope}{entity}, "
                f"given that {costs_in_words(rule)}. There is no threshold."
            )
        among = "the riskiest" if rule.value == 1 else f"among the {rule.value:,.0f} riskiest"
        if rule.one_per is None:
            return f"When it is {among} of {scope}. There is no threshold."
        return (
            f'When its "{rule.one_per}" is {among} of {scope}, and it is the riskiest row of that '
            f'"{rule.one_per}". There is no threshold.'
        )

    def note(self) -> str:
        timeline = self.results.evidence.timeline
        periods = timeline and plural(timeline.measured, period_noun(timeline.every))
        note = f"Over {periods}{self._counting}." if periods else f"In all{self._counting}."
        is_of_rows = self.rule.one_per is None
        return note if is_of_rows else f"{note} It is an event if any of its rows there is."

    @property
    def _for_each_period(self) -> str:
        return "" if self.rule.per is None else f" for each {_period(self.rule.per)}"

    @property
    def _counting(self) -> str:
        """What the figures of a queue of entities count, as a clause."""
        entity = self.rule.one_per
        return f', counting a "{entity}" once{self._for_each_period}' if entity else ""


@dataclass(frozen=True)
class _ActionWords(RuleWords):
    rule: Rule
    metrics_title = "Flagged: any action but the first"

    def headline(self) -> tuple[str, list[Figure], str]:
        if self.results.value("tp") is None:
            return "What the actions achieve is not known on these rows.", [], ""
        if not (outcomes := self.results.action_outcomes):
            return super().headline()
        figures = [Figure(numbers.percent(o.share), o.action) for o in outcomes]
        totals = {policy: numbers.amount(c.total) for policy, c in self.results.lead_costs.items()}
        headline = (
            f"The actions cost {totals['rule']} in all, where doing nothing would cost "
            f"{totals['flag_nothing']}."
        )
        return headline, figures, "The share of the cases that get each action"

    def when_flagged(self) -> str:
        return (
            "Each case gets the action of least expected cost, and is flagged unless that is "
            f'"{self.rule.actions[0]}".'
        )


class _NoThresholdWords(RuleWords):
    """The words for scores that are not probabilities, when no threshold was given."""

    def headline(self) -> tuple[str, list[Figure], str]:
        unflagged = "No threshold was given, so no case is counted as flagged."
        if (auc := self.results.value("roc_auc")) is None:
            return unflagged, [], ""
        return f"An event outscores a non-event {auc:.0%} of the time. {unflagged}", [], ""

    def when_flagged(self) -> str:
        return (
            "That is yours to choose, as these scores are not probabilities. Give threshold "
            "(--threshold) a number on their scale, or a rule such as min_recall=0.8."
        )


@dataclass(frozen=True)
class _HiddenOutcomeWords(RuleWords):
    """The words for a rule whose results cannot be counted."""

    of_rule: RuleWords

    def headline(self) -> tuple[str, list[Figure], str]:
        share = numbers.percent(self.results.evidence.labelling.hidden_share)
        return f"What the alerts catch is not known: {share} of the outcomes are hidden.", [], ""

    def when_flagged(self) -> str:
        return self.of_rule.when_flagged()


def rule_words(results: Lookup) -> RuleWords:
    """Return the words for the leading model's rule."""
    words = _words_by_kind(results)
    return _HiddenOutcomeWords(results, words) if results.evidence.labelling.hidden_share else words


def _words_by_kind(results: Lookup) -> RuleWords:
    rule, timeline = results.rule, results.evidence.timeline
    if results.lacks_threshold():
        return _NoThresholdWords(results)
    if rule and rule.actions:
        return _ActionWords(results, rule)
    if rule is None or not rule.competes:
        return RuleWords(results)
    if results.is_backtest and timeline and rule.per is None:  # it then runs once a period
        rule = replace(rule, per=Duration.of("every", timeline.every))
    return _QueueWords(results, rule)


def _key_figures(counts: list[str]) -> list[Figure]:
    return list(map(Figure, counts, ("flagged", "events caught", "false alarms", "events missed")))


def _rounded(tp: float, fp: float, fn: float) -> list[str]:
    """Round so that the parts add up to the totals, and no positive count is shown as 0."""
    for decimals in range(0 if tp + fn >= 30 else 1, 6):
        flagged, caught, events = (round(n, decimals) for n in (tp + fp, tp, tp + fn))
        parts = caught, flagged - caught, events - caught
        if all(shown or not exact for shown, exact in zip(parts, (tp, fp, fn), strict=True)):
            break
    return [
        f"{n:,.{decimals}f}".removesuffix("." + "0" * decimals) for n in (flagged, *parts, events)
    ]


def share_of(rule: Rule) -> str:
    """Give a rule's floor or rate as a percentage."""
    return f"{rule.value * 100:g}%"


def floor_in_words(rule: Rule) -> str:
    """Say what a floor promises."""
    return _LIMITS[rule.name].format(share=share_of(rule))


def costs_in_words(rule: Rule) -> str:
    """Say what each kind of error costs under a rule of costs."""
    assert rule.costs is not None
    false_alarm, miss = map(_cost_in_words, rule.costs.errors)
    return f"a false alarm costs {false_alarm} and a miss {miss}"


def _cost_in_words(cost: CostFormula) -> str:
    if not cost.terms:
        return f"{cost.constant:,.10g}"
    name = cost.columns[0]
    return f'"{name}"' if cost == CostFormula(terms=((name, 1),)) else str(cost)


def _aim(rule: Rule) -> str:
    if rule.costs:
        return f", given that {costs_in_words(rule)}"
    limit = floor_in_words(rule) if rule.is_floor else ""
    return f", chosen {_AIMS[rule.name].format(share=share_of(rule), limit=limit, rule=rule)}"


def _period(per: Duration | str) -> str:
    if isinstance(per, str):
        return f'"{per}"'
    if not per.length:
        return "distinct time"
    return PERIOD_NOUNS.get(str(per), f"period of {per}")
