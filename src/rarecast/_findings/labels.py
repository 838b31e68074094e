"""Findings on labelled rows: missing or late labels, copies of events, and weights."""

from rarecast._findings.wording import When, note, refusal, warning

_UNLIKE_OTHERS = "unlike the rows next to them. That would make the probabilities wrong."
_MEND = "Mend those rows, or drop them."
_NO_WEIGHTS = (
    'The model was trained with the weights in "{weight}", which this table lacks, so each row '
    "counts once."
)

EVENTS_RECUR = refusal(
    "duplicate-rows",
    "Rows that agree in {names} nearly always have the same label, and {share:.0%} of the events "
    "repeat one of an earlier period, so a back-test would reward a model for remembering them. "
    "Keep one row of each, or if their earlier labels are known in time, name their id in "
    "entities (--entities).",
)
EVENT_RATE_MOVES = warning(
    "event-rate-drift",
    'The event rate moves with "{time}": {rates} from the earliest rows to the latest. '
    "Probabilities may be off in the next period too, and a floor on the threshold may not hold, "
    "so evaluate on new rows and retune.",
)
EVENT_INFERRED = note(
    "event-inferred",
    '"{label}" is taken as the event, being the rarer label ({share:.1%} of rows). If it is not, '
    "set pos_label (--pos-label).",
)
MOSTLY_UNLABELLED = refusal(
    "unlabelled-rows",
    '{table}, column "{target}": {unlabelled:,} rows have no label, and only {labelled:,} have '
    "one. If an empty cell means that nothing happened, fill it in. If the labelled rows were "
    "picked out, as alerts are, then figures and probabilities from them do not hold for the "
    "rest. If they are a fair sample, drop the other rows.",
)
UNLABELLED_LEFT_OUT = warning(
    "unlabelled-rows", 'Rows with no label in "{target}" were left out: {unlabelled:,}.'
)
ONLY_RARE_LABEL_FILLED = refusal(
    "unlabelled-rows",
    '{table}, column "{target}": among the rows that have no label, nearly every labelled row is '
    '"{label}". Without those rows, it would seem too common. If an empty cell means that nothing '
    "happened, fill it in; if not, drop that whole part of the table.",
)
SOME_NON_EVENTS_SENT = refusal(
    "unlabelled-rows",
    "The store {table} is sent non-events as well as events, yet {share:.0%} of its older records "
    "have no label. Counting those as non-events, or leaving them out, may give a wrong event "
    "rate. If no label means no event, send those non-events too. Leaving them out is right only "
    "if the labelled records are a fair sample.",
)
ONLY_EVENTS_SENT = refusal(
    "unlabelled-rows",
    "{table}: events have been reported, and no label has come for {records}. Without those, the "
    "event would seem too common, and as non-events the youngest would make it seem too rare. ",
    When(
        "has_time",
        "The labels' times cannot tell them apart, as rows that came from a file have none. Say "
        "how long a label takes with label_delay (--label-delay).",
        "The store has no labels' times for these rows' times. Send the non-events' labels too, or "
        "train with time and label_delay (--time, --label-delay).",
    ),
)
STORE_ROWS_LEFT_OUT = note(
    "store-rows", "The figures leave out {rows} of the store's {total:,}: {cause}."
)
LABELS_NOT_KNOWN_YET = note(
    "labels-immature",
    "Labels after {until} are not known yet, which leaves out {rows} of {total:,}: {cause}.",
)
NO_OUTCOME_LEFT_OUT = warning(
    "unlabelled-rows", "{place}: rows with no outcome were left out: {count:,}."
)
ONLY_EVENTS_AFTER = refusal(
    "labels-immature",
    f'The rows whose "{{time}}" is after {{start}} are all labelled as events, {_UNLIKE_OTHERS} '
    f"If open cases were left empty, drop the events among them too. {_MEND}",
)
NO_EVENT_AFTER = refusal(
    "labels-immature",
    f'The rows whose "{{time}}" is after {{start}} have no event, {_UNLIKE_OTHERS} If events are '
    f"reported late, give label_delay (--label-delay) with time. {_MEND}",
)
ONLY_EVENTS_BEFORE = refusal(
    "labels-immature",
    f'The rows whose "{{time}}" is before {{end}} are all labelled as events, {_UNLIKE_OTHERS} If '
    f"only the events were kept from that time, drop them. {_MEND}",
)
ONLY_EVENTS_BETWEEN = refusal(
    "labels-immature",
    'The rows whose "{time}" is from {start} to {end} are nearly all labelled as events, '
    f"{_UNLIKE_OTHERS} Their labels may have changed places, or their non-events may be lost. "
    f"{_MEND}",
)
NO_EVENT_BETWEEN = refusal(
    "labels-immature",
    f'The rows whose "{{time}}" is between {{start}} and {{end}} have no event, {_UNLIKE_OTHERS} '
    f"Their labels may have been lost in a join. {_MEND}",
)
SEGMENT_UNLABELLED = refusal(
    "unlabelled-rows",
    'One value of "{column}" has {count:,} events and no non-event, and {unlabelled:,} rows have '
    "no label. If its non-events were left empty, it would seem certain. Fill in those labels, or "
    "drop all the rows of that value.",
)
TABLE_OF_COUNTS = refusal(
    "duplicate-rows",
    '"{column}" seems to count equal rows. A row then stands for many cases, which validation '
    "cannot divide, so the probabilities would be too flat. Give a row for each case: repeat each "
    "row as often as its count says, and leave out sample_weight.",
)
EVENTS_APPENDED = refusal(
    "duplicate-rows",
    "About {share:.0%} of the events are also in the table as non-events, and other rows do not "
    "repeat. If a list of events was appended to all the rows, the high probabilities would be "
    "halved: keep one row of each case, with its true label.",
)
NON_EVENTS_COPIED = refusal(
    "duplicate-rows",
    "{share:.0%} of the non-events are copies of another, and the events are not copied. If a join "
    "or an append has repeated them, every probability would be too low: keep one row of each "
    "case.",
)
ONE_NON_EVENT_COPIED = refusal(
    "duplicate-rows",
    "{share:.0%} of the non-events are copies of one row, and other rows do not repeat. If a join "
    "or an append has repeated it, the event rate and the figures would be wrong: keep one row of "
    "each case.",
)
CLASS_WEIGHTS = refusal(
    "rebalanced-model",
    'In "{column}", an event weighs {ratio:.3g} times as much as a non-event. sample_weight says '
    "how many cases a row stands for, so class weights, keep rates or costs would make the "
    "probabilities too high. Rare events need no weights, and costs belong in the threshold rule "
    "(cost_fp, cost_fn).",
)
NEAR_COPIES = refusal(
    "duplicate-rows",
    "In {names}, about {share:.0%} of the events are very near another event, or on a line between "
    "two, which flatters the figures. They may be rows of one customer or incident, whose position "
    "or readings vary a little: name its column in groups (--groups). If they are rounded copies, "
    "drop them. If over-sampling such as SMOTE made them, train on the table as it was before.",
)
COPIES_KEPT_TOGETHER = note(
    "duplicate-rows",
    "{share:.0%} of the events are copies or near copies of another row. The copies of a row were "
    "kept on one side of every split, and the intervals count them once.",
    When("ids", " Left out, as identifiers: {ids}."),
)
REPEATS_ACROSS_GROUPS = refusal(
    "duplicate-rows",
    "{share:.0%} of the events ",
    When("names", "have the label and the {names} of", "are copies of"),
    ' a row of another "{group}", so they would fall on both sides of a split and flatter the '
    "figures. Give groups (--groups) a column that keeps them together, or leave groups out.",
)
GROUPS_UNKNOWN = refusal(
    "duplicate-rows",
    '"{group}" is empty in {share:.0%} of the rows, which may have lost their group. Each '
    "would be a group of its own, so rows that belong together would fall on both sides of a split "
    "and flatter the figures. Fill in the cells, or drop those rows; allow this if each truly "
    "stands alone, as a guest may.",
)
OVERSAMPLED = refusal(
    "duplicate-rows",
    "{share:.0%} of the events are copies of another event, and the non-events are not copied. If "
    "the events were over-sampled, every probability would be too high: train on the table as it "
    "was before.",
)
RECURRING_KEPT_TOGETHER = note(
    "duplicate-rows",
    "Rows that agree in {names} tend to have the same label, as the rows of one customer may. "
    "They were kept on one side of every split, so the figures are those for new customers. To "
    "choose the column yourself, give groups (--groups); to learn from a customer's earlier "
    "labels, give entities (--entities).",
)
RECURRING_IDENTIFIER = refusal(
    "leakage",
    "Each value of {names} recurs with nearly one label, as a customer's id may, so the figures "
    "would not hold for new values. Name the column in groups (--groups).",
)
ONLY_ALERTS_LABELLED = refusal(
    "unlabelled-rows",
    "{now:.0%} of these rows score as high as only {before:.0%} of the training rows did, as if "
    "only alerts had been labelled. They say nothing of the events that are missed, so recall and "
    "thresholds would be wrong. Give all the rows of some period, or a random sample of them.",
)
NEW_ROWS_OVERSAMPLED = refusal(
    "duplicate-rows",
    "{share:.0%} of the events are copies of another event, and the event rate is {rise:.1f} "
    "times that of the model. If the events were over-sampled, every figure would be wrong: give "
    "the table as it was before.",
)
NEW_ROWS_REPEATED = refusal(
    "duplicate-rows",
    "{share:.0%} of the events are copies of another event, unlike in training. If a join or an "
    "append has repeated the rows, intervals would be too narrow, and promises would fail. Keep "
    "one of each.",
)
WEIGHTS_ABSENT = note("weights-absent", f"{_NO_WEIGHTS} Add it if these rows were sampled too.")
WEIGHTS_NEEDED = refusal(
    "weights-absent",
    f"{_NO_WEIGHTS} But its event rate of {{rate}} is like that of the training rows before "
    "weighting, so these rows seem to be sampled too. Add the column.",
)
_DWINDLES = (
    'The event rate is steady at about {usual}, and then dwindles along "{time}" from {start} on, '
    "to {last}. That is how labels look while they are still arriving"
)
EVENTS_DWINDLE = refusal(
    "labels-immature",
    f"{_DWINDLES}, and it would make the probabilities too low. Give the time at which each label "
    "came as label_time (--label-time), or the longest delay as label_delay (--label-delay).",
)
EVENTS_DWINDLE_AFTER_DELAY = warning(
    "labels-immature",
    f"{_DWINDLES}, so the probabilities were not lowered to follow it. Give a longer label_delay "
    "(--label-delay), or in its place the time at which each label came as label_time "
    "(--label-time). If the fall is real, allow this code.",
)
DELAYS_UNFINISHED = warning(
    "labels-immature",
    "The table is too short to show the end of the delays: few of its events are over {age} old, "
    "and reports still come at nearly that age. So the probabilities and the figures are of the "
    "events that are reported by about then. To count any later ones too, add older rows.",
)
DELAYS_CHANGED = refusal(
    "labels-immature",
    '{table}, column "{column}": the events are reported sooner or later than in training, and the '
    "table is too short to show the new delays. So the number of events still to come is not "
    "known. Give rows of a longer time, with their latest labels.",
)
DELAYS_CHANGED_WITHIN = refusal(
    "labels-immature",
    '{table}, column "{column}": from about {start} on, the events are reported sooner or later '
    "than before, and too little time has passed since. So the number of events still to come is "
    "not known. Wait for more reports, or give only rows whose labels are final, without that "
    "column.",
)
VALIDATED_TOO_YOUNG = refusal(
    "labels-immature",
    "{place}: the table is too short for its delays. A report takes about {delay}, so the first "
    "model can be validated only from {start} on, and those rows have {events} old enough to "
    "judge. That is too few to set the probabilities. Add earlier rows, wait for more reports, or "
    "give only rows whose labels are final (at best those up to {final}), without label_time.",
)
RISKIEST_UNLABELLED = refusal(
    "unlabelled-rows",
    '{table}, column "{target}": {top:.0%} of the riskiest rows have no label, against {rest:.0%} '
    "of the others. Without them the probabilities would be too low. If a decision hid their "
    "outcome, as with a declined payment, mark them with blocked (--blocked), and give the "
    "probabilities that were logged for them (--logged).",
)
OUTCOMES_HIDDEN = note(
    "outcomes-hidden",
    "The outcomes of {share} of the rows are hidden, and those rows are unlike the others. ",
    When(
        "in_a_queue",
        "A queue's figures cannot be known even with an audit, as the blocked rows would have "
        "taken its places.",
        "The figures lack them, and so may understate how well the model ranks. Precision, recall, "
        "costs and the true event rate cannot be known without an audit: let a random share of the "
        "blocked cases through, several in each period, and mark them with audited (--audited).",
    ),
)
AUDITED_TOO_SAFE = refusal(
    "outcomes-hidden",
    '{table}, column "{column}": {share:.0%} of the audited rows are safer than nearly all the '
    "blocked rows, as when a share of all the traffic is marked. They cannot stand for the blocked "
    "rows, so the figures would be wrong. Mark only the rows that would have been blocked.",
)
AUDIT_PARTIAL = refusal(
    "outcomes-hidden",
    '{table}, column "{column}": {share:.0%} of the blocked rows have values that no audited row '
    "has, as when only small payments are let through. The audited rows cannot stand for them, so "
    "the figures would be wrong. Give every case to block the same chance of an audit, or leave "
    "out the audited column.",
)
BLOCKED_ABSENT = refusal(
    "outcomes-hidden",
    '{table} has "{present}", but lacks "{column}", which marked the blocked rows in training. '
    "Any blocked rows would pass for non-events, so the probabilities and the figures would be too "
    "low. Add the column; if no row was blocked, leave its cells empty.",
)
LABELS_CHOSEN = refusal(
    "unlabelled-rows",
    "{table}: the rows that have labels are unlike those that do not, as when only alerts are "
    "looked into, or blocked cases get no outcome. Their threshold and figures would be wrong. "
    "Give a random sample of all the rows; or train with blocked (--blocked) and logged "
    "(--logged), and give those columns.",
)
LABELS_TAKEN_AS_FINAL = note(
    "labels-immature",
    'The model was trained with the labels\' times in "{column}", which this table lacks, so its '
    "labels are taken as final. Add that column if some may still come.",
)
BLOCKED_UNKNOWN = warning(
    "outcomes-hidden",
    "The model knows nothing of the {rows} with no logged probability",
    When("trait", ": {trait}"),
    ". It may rate such cases as safe. Give the probabilities that were logged for them "
    "(--logged), or keep the rule that blocks them.",
)
HORIZON_UNREACHED = refusal(
    "horizon-unreached",
    "{place}: only {rows:,} rows are followed to the horizon, {horizon:,g}, so the risk within it "
    "cannot be known. Give a shorter horizon (--horizon) in the column's unit, such as "
    "{shorter:,.3g}, which a tenth of the rows reach.",
)
TIME_TO_EVENT = refusal(
    "time-to-event",
    'The column "{column}" looks like the time to the event, or to the end of follow-up. It is not '
    "known in advance, and a row that was followed briefly is no sure non-event. Name it as "
    "duration (--duration), with the time within which an event counts as horizon (--horizon).",
)
EXPOSURE_ENDS_AT_EVENT = refusal(
    "time-to-event",
    'Events hardly grow with the exposure in "{column}", or fall, as if it ended at the event. It '
    "is then not known in advance. Name it as duration (--duration) in place of exposure, with "
    "the time within which an event counts as horizon (--horizon).",
)
TELLS_DURATION = refusal(
    "time-to-event",
    '{subject} tells how long each row was followed, as "{duration}" does. That is not known in '
    'advance, and gives the outcome away. Leave out "{column}" with ignore (--ignore).',
)
FAR_EXPOSURES = refusal(
    "far-value",
    '{table}, column "{column}": the exposure of {rows} is {least:,g} or more, far beyond the '
    "rest, and without the events that would go with it. Correct any code for a missing value, or "
    "any value in another unit.",
)
FAR_COUNTS = refusal(
    "far-value",
    '{table}, column "{column}": the count of {rows} is {least:,g} or more, and no other is above '
    "{next:,g}. That would move every rate. Correct any code for a missing value, or any total.",
)
END_RESPELT = refusal(
    "label-respelt",
    '{place}: no row has the label "{absent}", and those with {others} would count as censored. '
    "Spell the labels as the training rows did.",
)
