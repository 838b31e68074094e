"""Findings on periods: those of a back-test, and those of monitoring."""

from rarecast._core.finding import Finding
from rarecast._findings.wording import When, note, warning

_EFFECT = When("effect", " That moved a case's odds by {effect}.")

PERIODS_RANK_WORSE = warning(
    "ranking-decayed",
    "The model told events from the rest less well than in its training, by more than chance "
    "explains, {places}. Look for a change in the columns or the labels at that time. If later "
    "periods recover, training more often would shorten such a spell.",
)
PERIODS_MISCALIBRATED = warning(
    "calibration-drift",
    "The probabilities did not match the event rate, by more than chance explains, {places}. The "
    "event rate moves between trainings. Train or retune more often; and if the latest labels are "
    "not complete yet, give label_delay (--label-delay).",
)
PERIODS_MISS_FLOOR = warning(
    "promise-broken",
    "The promised floor was missed, by more than chance explains, {places}. Ask for a floor with "
    "more room than you need, or retune more often.",
)
PERIODS_QUEUE_WEAKER = warning(
    "queue-weakened",
    "The queue's precision and recall were both lower than in training, by more than chance "
    "explains, {places}. Look for a new kind of event at that time, which the model had not yet "
    "seen.",
)
NO_MORE_PERIODS = note(
    "periods-skipped",
    "Only {tested:,} of the {asked:,} periods could be tested, as the table has no more. Give a "
    "shorter every (--every), or earlier rows.",
)
PERIODS_UNTRAINED = warning(
    "periods-skipped",
    "Only {tested:,} of the {asked:,} periods could be tested, as the rows before {start} are too "
    "few to train on. {cause}",
)
PERIODS_TOO_YOUNG = note(
    "labels-immature",
    "The {rows} from {start} on are not judged, as their periods' labels are not all known yet: "
    "{cause}.",
)
MONITORING_LIMITED = note(
    "monitoring-limited",
    "This model cannot be monitored in full.",
    When(
        "lacks_profile",
        " It keeps no profile of its training rows, so its columns are not checked, and its "
        "scores are compared with the first period's.",
    ),
    When(
        "lacks_scores",
        " Its calibration was never measured, so the expected figures take its probabilities as "
        "true, and their intervals allow for chance alone: retune it on labelled rows.",
    ),
    When(
        "lacks_target",
        " It does not know which column holds the labels: name it as target (--target).",
    ),
    When(
        "one_per",
        ' Its queue counts each "{one_per}" once, and it gives probabilities only for rows, so '
        "the queue has no expected figures.",
    ),
)
ROWS_IN_NO_PERIOD = warning(
    "time-missing",
    When("is_one", "{rows} belongs", "{rows} belong"),
    ' to no period, as "{time}" is missing or unreadable there, first in {place}. '
    "Such rows were left out. Fill in their times, or drop them.",
)
LABELS_NOT_FINAL = note(
    "labels-immature",
    "Labels after {until} are not final yet, so those rows have expected figures alone: {cause}.",
)
PARTLY_LABELLED = note(
    "unlabelled-rows",
    "In the periods that have labels, {rows} had none. Observed figures are of the labelled rows "
    "alone, so they are not like the expected ones if those rows were chosen, such as the alerts "
    "that were looked into.",
)
SEEN_PERIODS = warning(
    "seen-rows",
    "The periods up to the one from {last} hold rows that the model was trained or tuned on, so "
    "it looks better there than it is. Their labels were not used to look for changes. Give only "
    "later rows.",
)

# The sentence for each kind of change that monitoring finds, from the most urgent.
CHANGES = {
    "feed": warning("column-drift", '{when}, "{column}" looked broken: {detail}.', _EFFECT),
    "rows": warning("rows-missing", "{when}, few rows arrived: {detail}."),
    "ranking": warning(
        "ranking-decayed",
        "{when}, the model told events from the rest less well than it used to: {detail}.",
    ),
    "level": warning(
        "calibration-drift", "{when}, the probabilities did not match the event rate: {detail}."
    ),
    "slope": warning("calibration-drift", "{when}, the probabilities were off: {detail}."),
    "floor": warning("promise-broken", "{when}, the promised floor was missed: {detail}."),
    "expected floor": warning(
        "promise-broken",
        "{when}, by the expected figures, the promised floor was missed: {detail}.",
    ),
    "no alerts": warning("alert-rate-drift", "{when}, the alerts had stopped: {detail}."),
    "column": warning("column-drift", '{when}, "{column}" had drifted: {detail}.', _EFFECT),
    "alerts": warning(
        "alert-rate-drift", "{when}, the number of alerts was unlike that in training: {detail}."
    ),
    "scores": warning("score-drift", "{when}, the scores were unlike those in training: {detail}."),
}
_REMEDIES = {
    "mend the feed": "Mend the feed, and score those rows again. If the new values are right, "
    "train again.",
    "train again": "Train again on recent rows: retuning cannot mend that.",
    "retune": "Retune on the rows since then: retune(data) (rarecast retune MODEL DATA).",
    "check the labels": "Check the labels first: events that are recorded late or not at all, or "
    "sooner than the other cases, would explain it. If the labels are right, retune.",
    "watch": "Check the source. If the change is real, the model may well cope: the labels will "
    "show whether it does.",
}
_CASES_ALIKE = (
    "The model's own probabilities expect that, so the cases differed less from each other. Check "
    "the source: if the change is real, training again would help only with new columns."
)
_SWAPPED = (
    "Check the labels: most cases are marked as events, and the riskiest are not, as if the two "
    "labels had changed places. Do not train or retune on those rows until that is settled."
)
_ENDED = "That spell is over, and is no reason to change the model; look for what happened then."


def changes_found(kind: str, sentences: list[str], remedy: str, ongoing: bool) -> Finding:
    """Report changes of one kind, with advice. Drift that has ended is only a note."""
    is_past = remedy == "watch" and not ongoing
    message = " ".join([*sentences, _advice(kind, remedy, ongoing)])
    return Finding(CHANGES[kind].code, "info" if is_past else "warning", message)


def _advice(kind: str, remedy: str, ongoing: bool) -> str:
    if kind == "rows":
        return "Unless there were so few cases, mend the feed that brings them."
    if remedy == "mend the feed" and kind != "feed":
        cause = "A feed was broken at that time, which may be the cause"
        return f"{cause}: mend it, and look again." if ongoing else f"{cause}."
    if kind == "ranking" and remedy == "watch":
        return _CASES_ALIKE
    if kind == "ranking" and remedy == "check the labels":
        return _SWAPPED
    if not ongoing and remedy == "mend the feed":
        return "The feed has recovered. Score those rows again, once they are corrected."
    return _REMEDIES[remedy] if ongoing or remedy == "check the labels" else _ENDED
