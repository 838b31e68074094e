"""Findings of an evaluation: on the sample, the scores, and whether a saved model still holds."""

from rarecast._findings.wording import When, note, refusal, warning

# A rarecast model (`is_ours`) is already corrected and calibrated, so its faults have other causes
# and remedies.
_RETUNE = "Retune the model on recent rows whose labels are complete."
_REFIT = "retune(data) (rarecast retune MODEL DATA)"
_MONITOR = "To find when that began, and what to do, use monitor."
_AVERAGE = "the probabilities average {mean} where the event rate is {rate}"
_MEND_THE_FEED = When(
    "column_moved", " A column has moved too: if its feed is broken, mend that and do not retune."
)

FEW_GROUPS = warning(
    "few-groups",
    "The rows fall in only {groups}, so ",
    When("is_one", "there are no intervals", "the intervals are only rough"),
    ". A group should be one customer, patient or the like; for results by segment, use by (--by).",
)
TOO_FEW_EVENTS = warning(
    "few-events",
    "The figures rest on ",
    When(
        "counted",
        "{counted}, which count as only {independent} given any weights, groups and entities",
        "only {independent}",
    ),
    ". Go by the intervals, not the estimates, and evaluate on more rows if you can.",
)
RANKS_BACKWARDS = warning(
    "auc-below-half",
    "ROC AUC is {auc:.3f}, under the 0.5 of guessing. ",
    When(
        "is_ours",
        "What the model learnt does not hold on these rows. Check that their labels mean what the "
        "training labels did.",
        "Are these the scores of the other label? A high score should mean {event}; if not, set "
        "pos_label (--pos-label).",
    ),
)
TOO_HIGH = warning(
    "probabilities-too-high",
    "The probabilities are too high on the whole: they average {mean} where the event rate is "
    "{rate}. ",
    When(
        "is_ours",
        f"Events may have become rarer, or the latest ones may not be labelled yet. {_RETUNE}",
        "Training on a share {keep_rate:.3g} of the non-events, or class weights to that effect, "
        "would explain it. If so, use correct_undersampling(negative_keep_rate={keep_rate:.3g}) "
        "(--negative-keep-rate).",
    ),
)
TOO_LOW = warning(
    "probabilities-too-low",
    "The probabilities are too low on the whole: they average {mean} where the event rate is "
    "{rate}. Events may have become more common",
    When(
        "is_ours",
        f". {_RETUNE}",
        ", or these rows may be a sample rich in events that needs sample_weight.",
    ),
)
SLOPE_OFF = warning(
    "calibration-slope",
    "The calibration slope is {slope:.2f}, not 1. The probabilities are too ",
    When("is_steep", "moderate: the risks differ more", "extreme: the risks differ less"),
    " than they say. ",
    When("is_ours", _RETUNE, "Calibrate them on rows that the model has not seen."),
)
WORSE_THAN_EVENT_RATE = warning(
    "worse-than-constant",
    "The probabilities are worse than giving every row the event rate: the {title} is {loss:.3g} "
    "against {constant:.3g}. If the ranking is good, ",
    When("is_ours", "check the columns, then retune on recent rows.", "calibrate them."),
)
ONE_CLASS = warning(
    "one-class",
    "There are no {kind}s{label} among the rows that count, so the metrics that need both classes "
    "are undefined.",
)
OPTIMISTIC_THRESHOLD = note(
    "optimistic-threshold",
    "The threshold was chosen ({rule}) on the rows being evaluated, so the metrics at the "
    "threshold are optimistic. For fair ones, give it as a number and evaluate on other rows.",
)
HARD_LABELS = note(
    "hard-labels",
    "The predictions are labels, or scores of only 0 and 1. They are evaluated as given, with "
    "only the metrics at the threshold; a ROC AUC of labels is just their balanced accuracy. Give "
    "probabilities (predict_proba, not predict) for the rest.",
)
NOT_PROBABILITIES = note(
    "not-probabilities",
    "The probability metrics are undefined: {reason}. The ranking metrics hold. A threshold "
    "must be on the scale of the scores.",
)
CERTAIN_AND_WRONG = warning(
    "certain-and-wrong",
    "A probability of exactly 0 or 1 proved wrong on {rows}. The true log loss is infinite; the "
    "one shown charges 36 for each such row. Calibrating the model would mend this.",
)
ACCURACY_NO_BETTER = note(
    "accuracy-no-better",
    "Accuracy is {accuracy:.2%}, and always saying no would reach {baseline:.2%}. With rare "
    "events accuracy says little: go by precision, recall or cost.",
)
NOTHING_FLAGGED = warning(
    "nothing-flagged",
    "No row reaches the threshold, so every event is missed. The probabilities of rare events are "
    "seldom high: try a rule such as f1 or max_flag_rate=0.01.",
)
OPTIMISTIC_CALIBRATION = note(
    "optimistic-calibration",
    "The isotonic calibration was fitted to the rows it is measured on, so the curves and the "
    "probability metrics are optimistic. The ranking metrics come from the scores before it.",
)
MAPE_SKIPS_ZEROS = note(
    "mape-skips-zeros",
    "MAPE leaves out {zeros:,} of {rows:,} rows, whose actual value is zero. WAPE covers every "
    "row.",
)
WORSE_THAN_MEAN = warning(
    "worse-than-constant",
    "The predictions are worse than giving every row the mean: R² is {r2:.3g}. Check their units, "
    "and that the rows are in the same order.",
)
SEGMENTS_MISCALIBRATED = warning(
    "segment-miscalibrated",
    "The probabilities are off in {faulty:,} of {count:,} segments, by more than chance allows "
    "among that many: {named}. Look for what the columns miss about those rows, or calibrate each "
    "segment apart.",
)
CALIBRATION_HOLDS = note(
    "calibration-holds", f"These rows show no clear fault in the calibration: {_AVERAGE}."
)
CALIBRATION_IMPRECISE = note(
    "calibration-imprecise",
    "The calibration is off here: ",
    When("is_slope_off", "its slope is {slope:.2f}, and "),
    f"{_AVERAGE}. One fitted on {{events:,}} events can miss by that much with no change in the "
    f"data. To refit it, use {_REFIT}.",
)
SLOPE_DRIFTED = warning(
    "calibration-drift",
    f"The calibration is off here: its slope is {{slope:.2f}}, not 1, and {_AVERAGE}. To refit it "
    f"on these rows, use {_REFIT}.",
    _MEND_THE_FEED,
)
EVENT_RATE_DRIFTED = warning(
    "calibration-drift",
    f"The calibration is off here: {_AVERAGE}. To refit it on these rows, use {_REFIT}; if only "
    "the event rate has changed, retune(prevalence={prevalence:.3g}) (--prevalence) needs no rows.",
    _MEND_THE_FEED,
)
DRIFTED_LATELY = warning(
    "calibration-drift",
    f"The calibration is off in the rows from {{start}}: {_AVERAGE}. {_MONITOR}",
)
PROMISE_BROKEN_LATELY = warning(
    "promise-broken",
    "The promise {rule} is broken in the rows from {start}, where the {title} is {value}. ",
    _MONITOR,
)
RANKING_DECAYED = warning(
    "ranking-decayed",
    "The model tells events from the rest less well than it did: ROC AUC has fallen from "
    "{before:.3f} to {now:.3f} {where}, which chance does not explain. Retuning cannot mend that. "
    "Check that the columns and labels still mean the same, and train again on recent rows.",
)
PROMISE_UNCHECKED = note(
    "promise-unclear", "The promise {rule} cannot be checked: no row here counts towards it."
)
PROMISE_HOLDS = note("promise-holds", "The promise {rule} holds: the {title} on {rows} is {value}.")
PROMISE_UNCLEAR = note(
    "promise-unclear",
    "The promise {rule} is missed, but by no more than chance allows: the {title} on {rows} is "
    "{value}.",
)
PROMISE_UNTESTED = note(
    "promise-unclear",
    "The saved model's promise, {rule}, was not tested: with fewer rows, the tested model could "
    "not make that promise. So its precision and recall may be far from the saved model's.",
)
PROMISE_UNPROVEN = note(
    "promise-unclear",
    "The promise {rule} is met, but on too few rows to confirm it: the {title} on {rows} is "
    "{value}.",
)
PROMISE_BROKEN = warning(
    "promise-broken",
    "The promise {rule} is broken: the {title} on {rows} is {value}, a miss too large to be "
    "chance. To choose the threshold again on ",
    When("is_test", "recent", "these"),
    f" rows, use {_REFIT}.",
)
SEEN_ROWS = refusal(
    "seen-rows",
    "About {share:.0%} of these events are rows that the model was {use}, so it will look better "
    "on them than it is. Give only rows that it has not seen. Its own report has figures for the "
    "rows of training, and retune needs no data to set another rule on those.",
)
SEEN_IN_PART = refusal(
    "seen-rows",
    "Many of these events agree with an event of training in half their columns or in most of a "
    "text, as edited rows and the same customers would. The model remembers them: its ROC AUC is "
    "{now:.3f} on these rows, against {before:.3f} on new ones. Give only rows that it has not "
    "seen.",
)
SEEN_GROUPS = refusal(
    "seen-rows",
    'Of the values of "{group}" that have an event here, about {share:.0%} had one in training '
    "too. The model remembers them: its ROC AUC is {now:.3f} on these rows, against {before:.3f} "
    "on new groups. Give only rows of new groups.",
)
COUNTS_OFF = warning(
    "counts-off",
    "The rates expect {ratio:.2f} times the events that happened, which is beyond chance. Check "
    "that the counts are complete and the exposure is in its unit; if so, retune the model on "
    "recent rows.",
)
