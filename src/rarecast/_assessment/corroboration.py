"""The figures that a "yes" must also agree with: those of earlier rows, and of the latest rows."""

from collections.abc import Iterable, Mapping

from msgspec import structs

from rarecast._core.finding import Finding
from rarecast._core.text import percentage
from rarecast._evaluation.classification import estimate_metrics
from rarecast._evaluation.flags import Flags
from rarecast._evaluation.model_checks import judge_calibration, judge_floor, ranking_findings
from rarecast._evaluation.money.estimator import estimate_money
from rarecast._evaluation.results import Basis, Corroboration, Estimate, Evidence, Subject
from rarecast._findings.conclusions import conclusions_of
from rarecast._findings.evaluation import DRIFTED_LATELY, PROMISE_BROKEN_LATELY
from rarecast._metrics.catalogue import MONEY
from rarecast._metrics.scores import Scored
from rarecast._model.artifact import Artifact
from rarecast._scoring.collectors import LabelledScores
from rarecast._thresholds.costs import CostMatrix
from rarecast._thresholds.decisions import Decision
from rarecast._thresholds.floors import Floor

_OF_RANKING = ("roc_auc",)
_OF_PROBABILITIES = ("calibration_intercept", "calibration_slope", "mean_probability", "event_rate")
_OF_FLOORS = ("precision", "recall", "specificity")


def corroborate(
    artifacts: Mapping[str, Artifact],
    scores: Mapping[str, LabelledScores],
    subject: Subject,
    basis: Basis,
) -> Corroboration:
    """Gather each model's earlier ROC AUC, and measure it on the latest rows."""
    trained, latest, start = list[Estimate](), list[Estimate](), None
    for name, artifact in artifacts.items():
        trained += _named(name, filter(None, [_earlier_auc(artifact, basis)]))
        if rows := scores[name].latest:
            start, model = rows.start, artifact.model
            scored = model.calibration.apply_to(rows.log_odds)
            decision, flags = model.decision, None
            if decision.alerts(scored) is not None:
                flags = Flags.of(scored, decision.act(scored.score, scored.cost_cells))
            estimates = measure_latest(scored, flags, decision.parsed.costs)
            if subject == "own report" and basis != "test":  # these rows set the calibration
                of_money = (estimate for estimate in estimates if estimate.metric in MONEY)
                estimates = (*estimate_metrics(rows.log_odds, _OF_RANKING).values(), *of_money)
            latest += _named(name, estimates)
    unlabelled_share = next(iter(scores.values())).unlabelled_share
    return Corroboration(tuple(trained), tuple(latest), start, unlabelled_share)


def at_baseline_costs(
    section: Corroboration,
    baseline: LabelledScores,
    flags: Mapping[str, Flags],
    costs: CostMatrix | None,
) -> Corroboration:
    """Charge every model's actions on the latest rows at the baseline's costs, and not its own."""
    latest = [estimate for estimate in section.latest if estimate.metric not in MONEY]
    if (rows := baseline.latest) and baseline.positions is not None:
        entries = baseline.positions.searchsorted(rows.positions)
        for name, decided in flags.items():
            if decided.action is not None:
                actions = Flags.of(rows.log_odds, decided.action[entries])
                latest += _named(name, estimate_money(rows.log_odds, actions, costs))
    return structs.replace(section, latest=tuple(latest))


def measure_latest(
    scored: Scored, flags: Flags | None, costs: CostMatrix | None
) -> tuple[Estimate, ...]:
    """Return the estimates that the checks ask of the latest rows."""
    of_scores = estimate_metrics(scored, (*_OF_RANKING, *_OF_PROBABILITIES)).values()
    if flags is None:
        return tuple(of_scores)
    return (*of_scores, *flags.estimates(_OF_FLOORS, 0.95), *estimate_money(scored, flags, costs))


def after_retuning(evidence: Evidence | None, *, recalibrated: bool) -> Corroboration | None:
    """Keep the figures that a retuning without new rows leaves true."""
    if evidence is None:
        return None
    old = evidence.corroboration
    kept = _OF_RANKING if recalibrated else (*_OF_RANKING, *_OF_PROBABILITIES)
    return structs.replace(old, latest=tuple(e for e in old.latest if e.metric in kept))


def latest_findings(
    evidence: Evidence, name: str, decision: Decision, found: Iterable[Finding]
) -> list[Finding]:
    """Warn of each fault of the latest rows that was not ``found`` on all the rows together."""
    section, known, findings = evidence.corroboration, conclusions_of(found), []
    latest, start = by_metric(section.latest, name), section.latest_from
    if not known.ranking_decayed:
        before = by_metric(section.trained, name).get("roc_auc")
        findings += ranking_findings(before, latest.get("roc_auc"), f"in the rows from {start}")
    is_news = not known.flaws or _differs(latest, by_metric(evidence.estimates, name))
    if is_news and not known.rows_were_seen and judge_calibration(latest) == "no":
        mean, rate = (latest[metric].estimate or 0 for metric in ("mean_probability", "event_rate"))
        findings.append(DRIFTED_LATELY(start=start, mean=percentage(mean), rate=percentage(rate)))
    floor = Floor.of(decision.promise) if decision.promise else None
    if floor and known.promise in ("kept", "unclear") and judge_floor(floor, latest) == "no":
        value = floor.shown(latest[floor.metric].estimate or 0)
        findings.append(
            PROMISE_BROKEN_LATELY(rule=floor.rule, title=floor.title, start=start, value=value)
        )
    return findings


def _differs(latest: Mapping[str, Estimate], whole: Mapping[str, Estimate]) -> bool:
    """Say whether the latest rows' base rate is clearly off by another amount than the whole's."""
    shift, pooled = (estimates.get("calibration_intercept") for estimates in (latest, whole))
    if not (shift and pooled) or shift.lower is None or shift.upper is None:
        return False
    return not shift.lower <= (pooled.estimate or 0) <= shift.upper


def by_metric(estimates: Iterable[Estimate], name: str) -> dict[str, Estimate]:
    """Return one model's estimates."""
    return {estimate.metric: estimate for estimate in estimates if estimate.model == name}


def _earlier_auc(artifact: Artifact, basis: Basis) -> Estimate | None:
    if basis == "given":
        return artifact.record.roc_auc
    earlier = artifact.judged or artifact.held_out
    if basis == "test" and artifact.time and earlier:  # the test rows are the latest
        return estimate_metrics(earlier, _OF_RANKING)["roc_auc"]
    return None


def _named(name: str, estimates: Iterable[Estimate]) -> list[Estimate]:
    return [structs.replace(estimate, model=name) for estimate in estimates]
