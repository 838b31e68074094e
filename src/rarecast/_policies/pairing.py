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
from rarecast._thresholds.rules import parse_rule


def paired_flags(
    decisions: Mapping[str, Decision],
    scored: Mapping[str, Scored],
    tallies: Mapping[str, Tally],
    positions: Ints,
) -> dict[str, Flags]:
    """Return each model's decisions: on every row, or on entities under a queue with one_per."""
    rules = [parse_rule(decision.rule) for decision in decisions.values()]
    units = {(rule.per, rule.one_per) if rule.one_per else None for rule in rules}
    if len(units) > 1:
        listed = "; ".join(f'"{name}" has {decision.rule}' for name, decision in decisions.items())
        raise UsageError(
            f"These models' rules count different things, so they cannot be compared: {listed}. "
            "Give threshold (--threshold) one rule for all."
        )
    if units != {None}:
        return _of_entities(tallies, positions)
    flags = {}
    for name, rows in scored.items():
        if name in tallies:
            flagged = np.isin(positions, tallies[name].flagged["position"])
        else:
            flagged = decisions[name].flag(rows.score, rows.cost_fp, rows.cost_fn)
        flags[name] = replace(Flags.of(rows, flagged), paired=True)
    return flags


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
        flags[name] = Flags(structs.replace(aligned, group=group), None, entry, paired=True)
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
