import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec import structs
from rich.cells import cell_len

import rarecast
from rarecast._render import numbers
from rarecast._render.answer import answer
from rarecast._render.escapes import for_markdown, visible
from rarecast._render.lookup import Lookup
from rarecast._render.summary import summary_text
from tests.render.samples import AWKWARD, scaled_odds, table, true_probabilities


def opening(report):
    return answer(Lookup(report._evidence))


def reply(report, words):
    return next(point for point in opening(report).points if words in point.question)


def from_counts(tp, fp, fn, tn, **keywords):
    y, p = [1, 0, 1, 0], [0.9, 0.9, 0.1, 0.1]
    return rarecast.evaluate(y, p, sample_weight=[tp, fp, fn, tn], n_resamples=0, **keywords)


@pytest.fixture(scope="module")
def comparison():
    return rarecast.compare(table(), "y", learner="logistic")


def test_the_headline_counts_cases_in_a_thousand():
    assert opening(from_counts(5, 5, 5, 85)).headline == (
        "Of every 1,000 cases, 100 are flagged. That catches 50 of the 100 events and misses 50."
    )
    assert opening(from_counts(3, 20, 1, 99_976)).headline == (
        "Of every 100,000 cases, 23 are flagged. That catches 3 of the 4 events and misses 1."
    )


@given(st.lists(st.integers(0, 3000), min_size=3, max_size=3), st.integers(1, 10**6))
def test_the_figures_add_up_and_none_vanishes(counts, tn):
    said = opening(from_counts(*counts, tn))
    base, flagged, caught, events, missed = (
        float(n.replace(",", "")) for n in re.findall(r"\d[\d,]*(?:\.\d+)?", said.headline)
    )
    false_alarms = float(said.key_figures[2].text.replace(",", ""))
    assert (caught + missed, caught + false_alarms) == pytest.approx((events, flagged))
    assert [bool(n) for n in (caught, false_alarms, missed)] == [bool(n) for n in counts]
    assert caught == pytest.approx(counts[0] / (sum(counts) + tn) * base, abs=0.5)


def test_cost_is_by_the_thousand_whatever_the_scale_of_the_weights():
    report = from_counts(50, 50, 50, 850, threshold="cost_fp=1,cost_fn=4")
    doubled = from_counts(100, 100, 100, 1700, threshold="cost_fp=1,cost_fn=4")
    assert re.findall(r"\b\d{3} for", reply(report, "cost").answer) == [
        "250 for",
        "400 for",
        "900 for",
    ]
    assert reply(doubled, "cost") == reply(report, "cost")


def test_trust_follows_the_calibration():
    y, p = true_probabilities(40_000)
    for scores, rows, start in [
        (p, len(y), "Yes"),
        (scaled_odds(p, 5), len(y), "No: they are too high"),
        (scaled_odds(p, 0.2), len(y), "No: they are too low"),
        (p, 300, "There is too little"),
        (p * 100, len(y), "These predictions are not probabilities"),
    ]:
        report = rarecast.evaluate(y[:rows], scores[:rows], n_resamples=0)
        assert reply(report, "trusted").answer.startswith(start)


def test_a_saved_model_is_not_trusted_once_the_rate_has_moved():
    rows = table(20_000)
    model = rarecast.train(rows, "y", learner="logistic", threshold="min_precision=0.5")
    assert reply(model.evaluate(rows), "trusted").tone == "good"
    assert reply(model.evaluate(rows), "promise").tone == "good"
    moved = model.evaluate(rows.filter(~rows["y"].to_numpy() | (np.arange(rows.height) % 5 == 0)))
    assert reply(moved, "trusted").answer.startswith("No")
    assert reply(moved, "promise").answer.startswith("No")


def test_the_best_model_is_described_without_the_others_faults():
    y, p = true_probabilities(40_000)
    noisy = scaled_odds(p, np.random.default_rng(1).lognormal(2, 2, len(p)))
    report = rarecast.evaluate(y, {"old": noisy, "new": p}, n_resamples=0)
    assert re.match(r'"new" has the best .* over "old" is clear', opening(report).headline)
    assert reply(report, "trusted").tone == "good"


@pytest.mark.parametrize(
    ("lower", "upper", "start"),
    [(-2, -1, "Yes"), (1, 2, "No."), (-1, 1, "Not clearly"), (None, None, "Corrected")],
)
def test_compare_answers_by_the_interval_of_the_difference(comparison, lower, upper, start):
    evidence = comparison._evidence
    tests = tuple(structs.replace(c, lower=lower, upper=upper) for c in evidence.comparisons)
    headline = answer(Lookup(structs.replace(evidence, comparisons=tests))).headline
    assert headline.startswith(f"Does under-sampling help on this table? {start}")


@pytest.mark.parametrize("width", [50, 80, 100])
def test_the_compare_table_fits_and_loses_nothing(comparison, width):
    text = summary_text(comparison._evidence, width)
    assert max(map(cell_len, text.splitlines())) <= width
    for model, loss in comparison.metrics.filter(metric="log_loss")["model", "estimate"].rows():
        assert re.search(rf"^{model} .* {re.escape(f'{loss:#.4g}')}\b", text, re.MULTILINE)


def test_names_cannot_steer_a_terminal():
    y, p = true_probabilities(600, -2.0)
    text = repr(rarecast.evaluate(y, dict.fromkeys(AWKWARD, p), by=np.resize(AWKWARD, 600)))
    assert text.replace("\n", "").isprintable()
    assert AWKWARD[3] in text


@given(st.lists(st.sampled_from([*r"\`*_[]()<>|~$&#!:;/.@ab1 ", "amp", "www", "\n"])).map("".join))
def test_markdown_shows_any_text_as_it_is(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse(f"| a{for_markdown(text)}z | b |\n| --- | --- |")
    first, second = (token.children for token in tokens if token.type == "inline")
    assert [(t.type, t.content) for t in first] == [("text", f"a{visible(text)}z")]
    assert second[0].content == "b"


@given(st.floats(1e-9, 1 - 1e-9))
def test_a_percentage_is_near_and_never_rounds_to_none_or_all(fraction):
    shown = float(numbers.percent(fraction)[:-1]) / 100
    assert 0 < shown < 1
    assert shown == pytest.approx(fraction, rel=0.05)
