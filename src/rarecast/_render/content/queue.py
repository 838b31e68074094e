"""A queue rule and its results, in words."""

from rarecast._core.text import plural
from rarecast._core.time.duration import Duration
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.numbers import PERIOD_NOUNS, period_noun
from rarecast._thresholds.rules import Rule


def queue_headline(results: Lookup, rule: Rule) -> tuple[str, list[Figure], str]:
    """Return the headline, the key figures and their caption."""
    size = f"{rule.value:,.0f}{'' if rule.per is None else f' for each {_period(rule.per)}'}"
    if results.value("tp") is None:
        return f"The queue of {size} has not been measured yet.", [], ""
    caught = "There are no events to catch."
    if results.value("recall") is not None:
        caught = f"They catch {results.shown('recall')} of the events."
    headline = (
        f"In a queue of {size}, {results.shown('precision')} of the alerts are real. {caught}"
    )
    tp, fp, fn, _ = results.counts()
    counts = {"flagged": tp + fp, "events caught": tp, "false alarms": fp, "events missed": fn}
    figures = [Figure(numbers.count(count), title) for title, count in counts.items()]
    return headline, figures, f"In all{'' if not rule.one_per else f', {counting(rule)}'}"


def when_queued(rule: Rule) -> str:
    """Say which cases the rule flags."""
    scope = "the rows scored together" if rule.per is None else f"its {_period(rule.per)}"
    among = "the riskiest" if rule.value == 1 else f"among the {rule.value:,.0f} riskiest"
    if rule.one_per is None:
        return f"When it is {among} of {scope}. There is no threshold."
    return (
        f'When its "{rule.one_per}" is {among} of {scope}, and it is the riskiest row of that '
        f'"{rule.one_per}". There is no threshold.'
    )


def counting(rule: Rule) -> str:
    """Say what the figures of a queue of entities count."""
    per_period = "" if rule.per is None else f" for each {_period(rule.per)}"
    return f'counting a "{rule.one_per}" once{per_period}'


def queue_note(results: Lookup, rule: Rule) -> str:
    """Say what the counts are of, where that is not plain."""
    timeline = results.evidence.timeline
    over = f"Over {plural(timeline.count, period_noun(timeline.every))}" if timeline else "In all"
    if rule.one_per is None:
        return f"{over}."
    return f"{over}, {counting(rule)}. It is an event if any of its rows there is."


def _period(per: Duration | str) -> str:
    if isinstance(per, str):
        return f'"{per}"'
    if not per.length:
        return "distinct time"
    return PERIOD_NOUNS.get(str(per), f"period of {per}")
