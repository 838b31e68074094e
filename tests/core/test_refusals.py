import pickle

import pytest

import rarecast
from rarecast._core.finding import Finding
from rarecast._findings.refusals import enforce

NOTE = Finding("constant-column", "info", "A note.")
LEAK = Finding("leakage", "refusal", "It leaks.")
FLOOR = Finding("floor-not-supported", "refusal", "Too high.")


def test_one_error_names_every_refusal_and_how_to_overrule_it():
    with pytest.raises(rarecast.DataError) as raised:
        enforce([NOTE, LEAK, FLOOR], frozenset())
    error = pickle.loads(pickle.dumps(raised.value))  # as a cluster returns it
    assert error.code == "leakage"
    leak, floor = str(error).splitlines()
    assert leak.startswith("It leaks.")
    assert leak.endswith('allow=["leakage"] (--allow leakage).')
    assert floor.endswith("(--allow floor-not-supported).")


def test_allow_turns_only_its_own_refusal_into_a_note():
    assert enforce([NOTE, LEAK], frozenset({"leakage"})) == [
        NOTE,
        Finding("leakage", "info", "It leaks."),
    ]
    with pytest.raises(rarecast.DataError) as raised:
        enforce([LEAK, FLOOR], frozenset({"leakage"}))
    assert raised.value.code == "floor-not-supported"


@pytest.mark.parametrize("allow", ["leakge", ["leakage", "leakge"], True, [None]])
def test_a_wrong_code_is_a_wrong_argument(allow):
    with pytest.raises(ValueError, match="not the code of a refusal"):
        rarecast.read_table({"a": [1]}, allow=allow)
