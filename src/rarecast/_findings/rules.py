"""Findings on threshold rules: floors, costs and queues."""

from rarecast._findings.wording import When, note, refusal, warning

_NO_RIVALS = (
    "A few rows lie before or after the periods of all the others, as late arrivals do. Their own "
    "periods would flag them for lack of rivals. Score them with the rest of their periods, or "
    "correct their times."
)

COST_IS_A_CODE = refusal(
    "out-of-range",
    'column "{column}": some rows have a cost of {cost:,.10g}, far from all the others, as a code '
    "for no value would be. That would decide their rows, and swamp the total cost. Give those "
    "rows their true costs, or drop them.",
)
RULE_UNMEASURED = note(
    "queue-unmeasured",
    "The queue's precision and recall are not known: they need whole periods of labelled rows, at "
    "the event rate that the model is set for. Evaluate the model on such rows.",
)
COSTS_UNSEEN = warning(
    "costs-unseen",
    "A model keeps no costs, so under {rule} the new one has no report, and nothing has checked "
    "that the cost is known before the outcome. Give retune labelled data for both.",
)
ACTION_UNUSED = note(
    "action-unused",
    'The action "{action}" is never the cheapest on these rows, so none of them gets it. Check its '
    "costs, or leave it out.",
)
PROMISE_REPLACED = note(
    "promise-void", "The earlier promise {promise} no longer applies to this model."
)
PROMISE_VOID = warning(
    "promise-void",
    "Precision depends on the event rate, so the earlier promise {promise} is void.",
    When(
        "new_promise",
        " The threshold was chosen again, for {new_promise}. That holds only if the event rate is "
        "all that has changed: check it on labelled rows.",
    ),
)
DEFAULT_THRESHOLD = note(
    "default-threshold",
    "The threshold maximises F1, which is only a default: it knows nothing of what a miss or a "
    "false alarm costs you. Say what you need with a rule such as min_precision=0.8, "
    "max_flag_rate=0.01 or cost_fp=5,cost_fn=100.",
)
FLOOR_WEAKENED = note("floor-not-supported", "{shortfall}")
FLOOR_REFUSED = refusal("floor-not-supported", "{shortfall}{remedy}")
QUEUE_HAS_ROOM_FOR_ALL = refusal(
    "queue-periods-partial",
    "The data has {rows}, and the queue {rule} has a place for each, however safe it is. Score a "
    "whole period at once, or use predict_proba, or retune the model to a threshold.",
)
QUEUE_PERIOD_MISSING = warning(
    "no-decision",
    '"{period}" is missing or unreadable in {rows}. Such rows get no place in a queue, so their '
    "events count as missed. Fill in the column.",
)
QUEUE_ENTITY_MISSING = note(
    "queue-entity-missing",
    '"{entity}" is missing in {rows}. In the queue, each such row counts as an entity of its own.',
)
SERVED_WITHOUT_RIVALS = warning(
    "queue-periods-partial",
    "The queue {rule} needs a whole period to fill its places, so the records that lead a request "
    "get a rank and a null prediction. If each request holds whole periods, pass --allow "
    "queue-periods-partial.",
)
NO_RIVALS_REFUSED = refusal("queue-periods-partial", _NO_RIVALS)
NO_RIVALS_UNDECIDED = warning(
    "queue-periods-partial", f"{_NO_RIVALS} Such rows have a null prediction."
)
