"""What a report says of a rule's actions, and of the money that they cost and save."""

from rarecast._assessment.checks import CheckResult, asked_rule
from rarecast._render.content import numbers
from rarecast._render.content.blocks import Figure, Point, ReportTable, Row, Tone
from rarecast._render.content.lookup import Lookup
from rarecast._render.content.rules import costs_in_words

_OF_ERRORS = {
    "rule": "This threshold",
    "cut_at_half": "Threshold 0.5",
    "flag_nothing": "Flag nothing",
    "flag_everything": "Flag everything",
}
_OF_ACTIONS = {
    "rule": "These actions",
    "one_action": "One action, where it pays",
    "flag_everything": "One action, for every case",
    "flag_nothing": "Do nothing",
}
_DOUBTS = {
    "unconfirmed": " That saving may be chance.",
    "unconfirmed lately": " The rows from {start} alone cannot confirm that it still saves money.",
    "failed lately": " But in the rows from {start} it loses money.",
}
_TONES: dict[str, Tone] = {
    "holds": "good",
    "unconfirmed": "plain",
    "unconfirmed lately": "plain",
    "no interval": "plain",
}


def cost_point(results: Lookup) -> Point | None:
    """Say what the decisions cost or save, where the rule gives costs."""
    if not (check := results.checks.get("costs")):
        return None
    rule = asked_rule(results.evidence, results.models[0])
    assert rule is not None
    if rule.actions or rule.competes:
        question, text = "How much money does it save?", _savings(results, check)
    else:
        question, text = "What do the errors cost?", _errors_by_the_thousand(results)
    if results.lead in results.evidence.decisions.other_rules:
        text += f' Every model is charged as "{results.models[0]}" is'
        text += "." if rule.actions else f": {costs_in_words(rule)}."
    text += _DOUBTS.get(check.reason, "").format(start=results.evidence.corroboration.latest_from)
    return Point(question, text, _TONES.get(check.reason, "caution"))


def _errors_by_the_thousand(results: Lookup) -> str:
    costs, cases = results.lead_costs, sum(results.counts())
    ours, nothing, everything = (
        numbers.amount(costs[policy].total / cases * 1000)
        for policy in ("rule", "flag_nothing", "flag_everything")
    )
    return (
        f"{ours} for every 1,000 cases, against {nothing} for flagging nothing and "
        f"{everything} for flagging everything."
    )


def _savings(results: Lookup, check: CheckResult) -> str:
    costs = results.lead_costs
    nothing, everything = costs["flag_nothing"], costs.get("flag_everything")
    text = (
        f"{_with_interval(results, 'money_saved')} of the {numbers.amount(nothing.total)} that "
        "doing nothing would cost."
    )
    if alone := costs.get("one_action"):
        saved = numbers.amount(nothing.total - alone.total)
        text += f' The best single action, "{alone.action}" where it pays, would save {saved}.'
    if everything is None:
        return text
    best = min(nothing, everything, key=lambda cost: cost.total)
    if check.reason == "no saving":
        return f'{text} Giving every case "{best.action}" would do at least as well.'
    if best is nothing:
        return text
    margin = _with_interval(results, "money_saved_over_best")
    return f'{text} Giving every case "{best.action}" would cost {margin} more.'


def _with_interval(results: Lookup, metric: str) -> str:
    estimate = results.estimate(metric)
    span = numbers.interval(metric, estimate.lower, estimate.upper)
    return results.shown(metric) + (f" (perhaps {span})" if span else "")


def action_table(results: Lookup) -> ReportTable:
    """Return the share of the cases that get each action, and their outcomes."""
    rows: list[Row] = [
        [
            outcome.action,
            Figure(numbers.percent(outcome.share)),
            Figure(numbers.count(outcome.cases)),
            Figure(numbers.count(outcome.events)),
            Figure(_share(outcome.events, outcome.cases)),
            Figure(numbers.amount(outcome.cost)),
        ]
        for outcome in results.action_outcomes
    ]
    header = ["Action", "Share", "Cases", "Events", "Event rate", "Cost"]
    return ReportTable(f"The actions{_for_lead(results)}", header, rows)


def saving_table(results: Lookup) -> ReportTable:
    """Return what the leading model's actions cost and save, beside the simpler policies."""
    costs, rows = results.lead_costs, list[Row]()
    for policy in filter(costs.__contains__, _OF_ACTIONS if results.action_outcomes else ()):
        cost, loss = costs[policy], costs["flag_nothing"].total
        saved = results.estimate("money_saved")
        span = numbers.interval("money_saved", saved.lower, saved.upper) if policy == "rule" else ""
        rows.append(
            [
                _OF_ACTIONS[policy] + (f' ("{cost.action}")' if cost.action else ""),
                Figure(numbers.amount(cost.total)),
                Figure(numbers.amount(loss - cost.total), span),
                Figure(_share(loss - cost.total, loss)),
            ]
        )
    header = ["Policy", "Cost", "Money saved", "Share saved"]
    note = "Where a policy has one action, it is the one that does best on these rows."
    return ReportTable(f"The money{_for_lead(results)}", header, rows, note)


def cost_table(results: Lookup) -> ReportTable:
    """Return each model's total cost under the rule, and under the obvious alternatives."""
    decisions = results.evidence.decisions
    totals = {(cost.model, cost.policy): cost.total for cost in decisions.costs}
    policies = list(dict.fromkeys(policy for _, policy in totals))
    titles = _OF_ACTIONS if decisions.actions else _OF_ERRORS
    if "flag_everything" not in policies:
        titles = titles | {"rule": "This queue"}
    is_shown_already = decisions.actions and len(results.models) == 1  # by `saving_table`
    rows: list[Row] = [
        [model, *(Figure(numbers.amount(totals[model, policy])) for policy in policies)]
        for model in ([] if is_shown_already else results.rule_costs)
    ]
    title = "Cost of the actions" if decisions.actions else "Cost of the errors"
    return ReportTable(title, ["Model", *(titles[policy] for policy in policies)], rows)


def _share(part: float, whole: float) -> str:
    return numbers.percent(part / whole) if whole > 0 else numbers.UNDEFINED


def _for_lead(results: Lookup) -> str:
    return f', for "{results.lead}"' if len(results.models) > 1 else ""
