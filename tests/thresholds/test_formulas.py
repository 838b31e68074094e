"""Reading costs and actions."""

import numpy as np
import pytest

from rarecast import UsageError
from rarecast._thresholds.formulas import parse_cost
from rarecast._thresholds.rules import parse_rule

CELLS = {"a": 3.0, "net amount": 7.0, 'x-"y", z=': 11.0, "größe": 13.0, "inf": 17.0, "e5": 19.0}


@pytest.mark.parametrize(
    ("written", "value"),
    [
        (np.float32(-2.5), -2.5),
        ("1e-3", 0.001),
        ("4+0.05*a", 4.15),
        ("-a", -3),
        ("a * 2 * -0.5 - -1", -2),
        ("a + 2 - 3 * a + 1", -3),
        ("10% * net amount", 0.7),
        ('2 * "x-""y"", z=" - a', 19),
        (" größe ", 13),
        ('"inf"', 17),
        ("1e1+e5", 29),
    ],
)
def test_a_cost_has_the_value_of_its_sum_and_round_trips(written, value):
    cost = parse_cost(written)
    assert cost.of(CELLS) == pytest.approx(value)
    assert parse_cost(str(cost)) == cost
    for rule in (
        f"cost_fp={cost},cost_fn=1",
        f"top=3,cost_fn={cost}",
        {"a": [0, 1], "b": [written, 0]},
    ):
        assert parse_rule(str(parse_rule(rule))) == parse_rule(rule)


@pytest.mark.parametrize(
    "written",
    [
        *("", " ", "a +", "* a", "a ** 2", "a / 2", "a * a", "2 a", "2a", "(a)", "log(a)", "1,000"),
        *('"a', '""', "a; 1", "nan", "-inf", "1e999", "1e60 * 1e60", float("nan"), 10**400),
        *(None, True, [1]),
    ],
    ids=lambda written: repr(written)[:20],
)
def test_anything_else_is_refused(written):
    with pytest.raises(UsageError, match=r'in the action "b", the cost '):
        parse_rule({"a": [0, 1], "b": [written, 0]})


@pytest.mark.parametrize(
    ("actions", "cause"),
    [
        ({"a": [0, 1]}, "two or more actions"),
        ({"a": [0, 1], "b": "12"}, '"b" needs two costs'),
        ({"a": [0, 1], "b": [1, 2, 3]}, '"b" needs two costs'),
        ({"a": [0, 1], 7: [1, 0]}, "name is 7"),
        ({"a": [0, 1], " ": [1, 0]}, "name is ' '"),
        ({"a": [0, 1], "b\0": [1, 0]}, "a line of text"),
        ('{"a": [0, 1], "a": [1, 0]}', '"a" is given twice'),
        ("{'a': [0, 1]}", "not valid JSON"),
    ],
)
def test_a_mistake_in_the_actions_gets_its_cause(actions, cause):
    with pytest.raises(UsageError, match=cause):
        parse_rule(actions)
