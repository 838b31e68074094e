"""Several models' decisions on the same cases, so that they can be paired."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from msgspec import structs

from rarecast._core.arrays import Ints
from rarecast._core.errors import UsageError
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.results import Overlap
from rarecast._metrics.scores import Scored
from rarecast._policies.order import entity_or_row
from rarecast._policies.policy import Tally
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.rules import Rule


def paired_flags(
    decisions: Mapping[str, Decision],
    scored: Mapping[str, Scored],
    tallies: Mapping[str, Tally],
    positions: Ints,
) -> dict[str, Flags]:
    """Return each model's decisions: on every row, or on entities under a queue with one_per.

    The actions are numbered as in the first model's rule, at whose costs all are charged.
    """
    rules = [decision.parsed for decision in decisions.values()]
    units = {(rule.per, rule.one_per) if rule.one_per else None for rule in rules}
    if len(units) > 1:
        listed = "; ".join(f'"{name}" has {decision.rule}' for name, decision in decisions.items())
        raise UsageError(
            f"These models' rules count different things, so they cannot be compared: {listed}. "
            "Give threshold (--threshold) one rule for all."
        )
    flags = {}
    for name, rows in scored.items():
        if name in tallies:
            flags[name] = Flags.of(rows, np.isin(positions, tallies[name].flagged["position"]))
        else:
            flags[name] = Flags.of(rows, decisions[name].act(rows.score, rows.cost_cells))
    cases = flags if units == {None} else _of_entities(tallies, positions)
    return {
        name: replace(cases[name], paired=True, action=_renumbered(of_rows.action, rule, rules[0]))
        for (name, of_rows), rule in zip(flags.items(), rules, strict=True)
    }


def _renumbered(action: Ints | None, rule: Rule, baseline: Rule) -> Ints | None:
    """Return the actions' indices under the baseline's rule; None if it lacks any of them."""
    if action is not None and rule.actions and set(rule.actions) <= set(baseline.actions):
        return np.array([baseline.actions.index(name) for name in rule.actions]).take(action)
    is_two_way = max(len(rule.actions), len(baseline.actions)) <= 2
    return action if is_two_way else None


def _of_entities(tallies: Mapping[str, Tally], positions: Ints) -> dict[str, Flags]:
    """Extend each queue's cases by the non-events that only the other queues flag."""
    rows, cases = zip(*(tally.cases for tally in tallies.values()), strict=True)
    everything, joined = np.concatenate(rows), Scored.concatenate(cases)
    keys = np.column_stack([everything["period"], entity_or_row(everything)])
    _, first, case = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    flags, start = {}, 0
    for name, queue_cases in zip(tallies, cases, strict=True):
        entries = np.arange(start, start := start + len(queue_cases.score))
        source, flagged = first.copy(), np.zeros(len(first))
        source[case[entries]], flagged[case[entries]] = entries, queue_cases.score
        aligned = joined.take(source).with_score(flagged)
        entry = positions.searchsorted(everything["position"][source])
        group = joined.take(first).group  # the same for all the models, as a paired test needs
        flags[name] = Flags(structs.replace(aligned, group=group), None, entry)
    return flags


def overlaps(flags: Mapping[str, Flags]) -> tuple[Overlap, ...]:
    """Count the events that each model catches together with the first model, and without it."""
    (baseline, first), *others = ((name, decided.cases) for name, decided in flags.items())
    counted = []
    for name, cases in others:
        cell = (2 * (first.score == 0) + (cases.score == 0))[first.event]
        both, only_first, only_model, neither = np.bincount(
            cell, first.weights[first.event], 4
        ).tolist()
        counted.append(Overlap(name, baseline, both, only_model, only_first, neither))
    return tuple(counted)
