import numpy as np
import pytest

from rarecast import UsageError
from rarecast._thresholds.rules import parse_rule


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        (0.25, "0.25"),
        (np.float32(0.5), "0.5"),
        (1, "1"),
        ("1e-7", "1e-07"),
        (" F1 ", "f1"),
        ("fbeta=2.0", "fbeta=2"),
        ("min-precision = 57%", "min_precision=0.57"),
        ("min_recall=0.9,confidence=0.9", "min_recall=0.9"),
        ("confidence=0.95, max_fpr=0.01", "max_fpr=0.01,confidence=0.95"),
        ("min_precision=0.8,confidence=None", "min_precision=0.8,confidence=none"),
        ("max_flag_rate=0.01", "max_flag_rate=0.01"),
        ("cost_fn=100,cost_fp=5", "cost_fp=5,cost_fn=100"),
        ('cost_fp=-5,cost_fn=2*"Amount, in EUR"', 'cost_fp=-5,cost_fn=2 * "Amount, in EUR"'),
        ("cost_fn=amount,top=9,cost_fp=0", "top=9,cost_fn=amount"),
    ],
)
def test_a_rule_has_a_canonical_form_that_round_trips(written, canonical):
    assert str(parse_rule(written)) == canonical
    assert parse_rule(canonical) == parse_rule(written)


@pytest.mark.parametrize(
    ("written", "cause"),
    [
        ("min_precison=0.8", 'Did you mean "min_precision"'),
        ("roc_auc", "the same at every threshold"),
        ("", "not known"),
        (None, "neither text nor a number"),
        (True, "neither text nor a number"),
        (float("nan"), "from 0 to 1"),
        (50, "from 0 to 1"),
        ("min_precision=80", "such as 0.8"),
        ("min_recall", "needs a fraction"),
        ("min_recall=0", "needs a fraction"),
        ("fbeta=-1", "positive"),
        ("f1=2", "takes no value"),
        ("min_recall=0.9,min_precision=0.5", "one rule at a time"),
        ("min_recall=0.9,min_recall=0.5", "twice"),
        ("min_recall=0.9,confidence=90", "below 1"),
        ("max_flag_rate=0.1,confidence=0.9", "confidence goes with"),
        ("cost_fp=5", "cost_fn is missing"),
        ("top=9,cost_fp=1", "cost_fn is missing"),
        ("cost_fp=5,cost_fn=inf", "not a finite number"),
        ("cost_fp=5,cost_fn=1,000", "plain number"),
        ("cost_fp=$5,cost_fn=100", "plain number"),
    ],
)
def test_a_mistake_gets_its_cause_and_the_valid_rules(written, cause):
    with pytest.raises(UsageError, match=f"{cause}.*The rules are: "):
        parse_rule(written)
