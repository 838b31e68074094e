import numpy as np
import pytest

import rarecast
from rarecast import DataError
from rarecast._core.label import Classes
from rarecast._roles.classes import choose_classes, complete_classes


@pytest.mark.parametrize(
    ("negative", "positive"), [(0, 1), (-1, 1), (False, True), ("No", "YES"), ("0.0", "1.0")]
)
@pytest.mark.parametrize("events", [1, 99])
def test_conventional_labels_need_no_rarity(negative, positive, events):
    found = choose_classes({negative: 50, positive: events}, None, "y")
    assert found == (Classes(negative, positive), [])


def test_otherwise_the_rarer_label_is_the_event_and_a_finding_says_so():
    classes, [finding] = choose_classes({"ok": 60, "OK ": 30, "fraud": 10}, None, "y")
    assert classes == Classes("ok", "fraud")
    assert (finding.code, "10.0%" in finding.message) == ("event-inferred", True)


def test_pos_label_decides_in_any_spelling():
    assert choose_classes({1: 9, 2: 1}, "1.0", "y") == (Classes(2, 1), [])
    assert choose_classes({0: 9, 1: 1}, "false", "y") == (Classes(1, 0), [])


@pytest.mark.parametrize(
    ("counts", "pos_label", "message"),
    [
        ({"a": 55, "b": 45}, None, "neither .* is rare"),
        ({"a": 9, "b": 1}, "c", 'pos_label "c" is not one'),
        ({"a": 9}, None, "found 1"),
        ({"a": 9, "b": 2, "c": 1}, None, "found 3"),
    ],
)
def test_unclear_labels_are_refused(counts, pos_label, message):
    with pytest.raises(DataError, match=f"^y: .*{message}"):
        choose_classes(counts, pos_label, "y")


def test_equivalent_labels_are_understood_and_unknown_ones_are_not():
    assert [Classes(False, True).is_event(x) for x in (1, "no", 2)] == [True, False, None]
    assert Classes("ok", "fraud").is_event(1) is None
    assert Classes(0, -1).is_event("no") is None


@pytest.mark.parametrize(
    ("label", "pos_label", "expected"),
    [
        (0, None, (0, 1)),
        (1.0, None, (0.0, 1.0)),
        (True, None, (False, True)),
        ("No", None, ("No", "yes")),
        (0, 0, (1, 0)),
        ("ok", "fraud", ("ok", "fraud")),
        ("fraud", "fraud", ("not fraud", "fraud")),
    ],
)
def test_one_label_is_enough_if_its_class_is_known(label, pos_label, expected):
    assert repr(complete_classes(label, pos_label, "y")) == repr(Classes(*expected))


def test_one_unconventional_label_is_not_enough():
    with pytest.raises(DataError, match="pos_label"):
        complete_classes("ok", None, "y")


def test_postgres_booleans_match_other_spellings():
    assert [Classes(False, True).is_event(label) for label in "tf"] == [True, False]
    assert [Classes("t", "f").is_event(label) for label in (True, 0)] == [False, True]


def test_the_spellings_of_yes_and_no_are_two_labels():
    random = np.random.default_rng(0)
    x = random.normal(size=1000)
    event = x + random.logistic(size=1000) > 2
    spelt = np.where(
        event, random.choice(["Y", "y", "yes", "TRUE"], 1000), random.choice(["N", "No", "0"], 1000)
    )
    tables = [{"x": x, "y": labels} for labels in (spelt, event)]
    mixed, plain = (rarecast.train(each, "y", learner="logistic", n_jobs=1) for each in tables)
    np.testing.assert_array_equal(mixed.predict_proba({"x": x}), plain.predict_proba({"x": x}))


@pytest.mark.parametrize("labels", [("Y", "N", "F"), ("yes", "no", "-1"), ("Y", "N", "maybe")])
def test_a_third_meaning_is_no_spelling(labels):
    with pytest.raises(DataError, match="found 3"):
        rarecast.train({"x": range(90), "y": labels * 30}, "y")
