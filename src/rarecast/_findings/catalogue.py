"""Every entry of the catalogue, gathered from the files of its topics."""

from rarecast._findings import (
    columns,
    evaluation,
    files,
    history,
    labels,
    models,
    monitoring,
    row_faults,
    rules,
    scoring,
)
from rarecast._findings.wording import Wording

_TOPICS = files, columns, labels, history, models, rules, scoring, evaluation, monitoring

ENTRIES = (
    *(entry for topic in _TOPICS for entry in vars(topic).values() if isinstance(entry, Wording)),
    *monitoring.CHANGES.values(),
)
# docs/reference/findings.md describes each code.
CODES = frozenset(entry.code for entry in ENTRIES) | row_faults.ROW_FAULTS.keys()
# What `allow` takes.
REFUSAL_CODES = frozenset(entry.code for entry in ENTRIES if entry.level == "refusal") | {
    code for code, fault in row_faults.ROW_FAULTS.items() if fault.can_be_allowed
}
