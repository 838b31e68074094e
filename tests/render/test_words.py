import itertools
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from msgspec import structs
from rich.cells import cell_len

import rarecast
from rarecast._core.finding import Finding
from rarecast._evaluation.estimates import lead_among
from rarecast._render.content import numbers
from rarecast._render.content.answer import answer
from rarecast._render.content.blocks import Figure, ReportTable
from rarecast._render.content.lookup import Lookup
from rarecast._render.escapes import for_markdown, visible
from rarecast._render.text import summary_text, table_text
from rarecast._workflows.evaluate.predictions import evaluate_columns
from tests.render.samples import AWKWARD, altered, scaled_odds, table, true_probabilities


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
        (p, 300, "Too few events to tell"),
        (p * 100, len(y), "These predictions are not probabilities"),
    ]:
        report = rarecast.evaluate(y[:rows], scores[:rows], n_resamples=0)
        assert reply(report, "trusted").answer.startswith(start)


def test_a_saved_model_is_not_trusted_once_the_rate_has_moved():
    earlier, rows = table(40_000).iter_slices(20_000)
    model = rarecast.train(earlier, "y", learner="logistic", threshold="min_precision=0.5")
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
    tests = tuple(
        structs.replace(c, lower=lower, upper=upper) for c in evidence.contrast.comparisons
    )
    headline = answer(Lookup(altered(comparison, comparisons=tests)._evidence)).headline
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


def headlines(evaluate, truth, models):
    """Return the different headlines that the orders of the models give."""
    reports = (
        evaluate(truth, {name: models[name] for name in order}, n_resamples=0)
        for order in itertools.permutations(models)
    )
    return {opening(report).headline for report in reports}


@pytest.mark.parametrize("with_labels", [False, True])
def test_the_best_classifier_is_tested_against_the_runner_up_in_any_order(with_labels):
    y, p = true_probabilities(1500, -2.0)
    close = scaled_odds(p, np.random.default_rng(1).lognormal(0, 0.1, len(p)))
    poor = np.roll(p, 1)
    models = {"exact": p, "close": close, "poor": poor > 0.5 if with_labels else poor}
    [headline] = headlines(rarecast.evaluate, y, models)
    assert ("best F1" in headline) == with_labels
    assert set(re.findall('"(.*?)"', headline)) == {"exact", "close"}
    assert headline.endswith("may be chance.")


def test_the_best_regression_is_tested_against_the_runner_up_in_any_order():
    actual, noise, other = np.random.default_rng(0).normal(0, 3, size=(3, 200))
    near = noise / np.sqrt(np.mean(noise**2))
    models = {"best": actual + near, "poor": actual + 5 * near}
    models["next"] = actual + 1.01 * other / np.sqrt(np.mean(other**2))
    assert headlines(rarecast.evaluate_regression, actual, models) == {
        '"best" has the best root mean squared error, 1.00. Its lead over "next" may be chance.'
    }
    lead = rarecast.evaluate_regression(actual, models)._evidence.contrast.lead
    alone = rarecast.evaluate_regression(actual, {name: models[name] for name in ("next", "best")})
    assert lead.difference == pytest.approx(-0.01)
    assert lead in alone._evidence.contrast.comparisons


@pytest.mark.parametrize("first", ["best", "next", "poor"])
def test_a_lead_is_recovered_from_the_comparisons_only_if_they_tested_it(first):
    actual, *errors = np.random.default_rng(1).normal(size=(4, 200))
    sizes = {"best": 1, "next": 2, "poor": 5}
    models = {name: actual + sizes[name] * each for name, each in zip(sizes, errors, strict=True)}
    found = rarecast.evaluate_regression(actual, {first: models[first], **models})._evidence
    recovered = lead_among(found.estimates, found.contrast.comparisons)
    if first == "poor":
        assert recovered is None
    else:
        assert structs.astuple(recovered) == pytest.approx(structs.astuple(found.contrast.lead))


def test_ties_do_not_let_the_order_decide():
    actual, ones = np.arange(64.0), np.ones(64)
    # Both runners-up have an RMSE of 5, but only one is surely worse than the best.
    models = {
        "best": actual + 1,
        "even": actual + np.tile([1, 7], 32),
        "uneven": np.append(40.0, actual[1:]),
    }
    assert headlines(rarecast.evaluate_regression, actual, models) == {
        '"best" has the best root mean squared error, 1.00. Its lead over "uneven" may be chance.'
    }
    tied = [
        {"over": actual + ones, "under": actual - ones},
        {"under": actual - ones, "over": actual + ones},
    ]
    first, second = (opening(rarecast.evaluate_regression(actual, each)) for each in tied)
    assert first == second
    assert first.headline == "No one model is ahead on root mean squared error."


@pytest.fixture(scope="module")
def sound():
    return rarecast.evaluate(*true_probabilities(8000, -3.0), threshold=0.2, n_resamples=0)


def finding(report, *codes, **fields):
    return altered(report, findings=tuple(Finding(c, "info", "") for c in codes), **fields)


@pytest.mark.parametrize(
    ("code", "tone"),
    [("promise-holds", "good"), ("promise-unclear", "plain"), ("promise-broken", "caution")],
)
def test_the_floor_in_force_is_the_one_stated(sound, code, tone):
    rules = {"rule": "max_fpr=0.1", "fallback_rules": {"model": "max_fpr=0.2"}}
    report = finding(sound, code, **rules)
    assert "flag at most 20% of the non-events" in reply(report, "flagged").answer
    promise = reply(report, "promise")
    assert "false-positive rate of 20% or less, not the 10% asked for" in promise.answer
    assert promise.tone == tone


def test_no_floor_is_stated_that_was_not_promised(sound):
    rule = "min_precision=0.9"
    report = finding(sound, rule=rule, fallback_rules={"model": "f1"})
    assert "best F1, as a precision of 90% or more could not" in reply(report, "flagged").answer
    assert reply(report, "promise").answer.startswith("There is none")
    overridden = finding(sound, "promise-holds", "optimistic-threshold", rule=rule)
    assert "90%" not in reply(overridden, "promise").answer


@pytest.mark.filterwarnings("ignore:.*floor-not-supported")
def test_a_model_states_the_floor_in_force():
    model = rarecast.train(
        table(), "y", learner="logistic", threshold="min_recall=0.9999", allow="floor-not-supported"
    )
    promise = model._artifact.model.decision.promise
    assert f"(rule: {promise}, as min_recall=0.9999 could not" in repr(model)


def test_nothing_is_a_plain_yes_on_seen_rows_or_beside_a_decayed_ranking(sound, comparison):
    def good(report):
        points = opening(report).points
        return [p.question for p in points if p.tone == "good" or p.answer.startswith("Yes")]

    assert len(good(finding(sound, "promise-holds", rule="max_fpr=0.2"))) == 3
    assert good(finding(sound, "promise-holds", "seen-rows", rule="max_fpr=0.2")) == []
    assert good(finding(sound, "ranking-decayed")) == ["Can the probabilities be trusted?"]
    gains = tuple(
        structs.replace(c, lower=-2, upper=-1) for c in comparison._evidence.contrast.comparisons
    )
    seen = finding(comparison, "seen-rows", comparisons=gains)
    assert good(seen) == []
    assert "Yes" not in opening(seen).headline
    assert "never saw" not in opening(seen).subject


def test_one_event_gives_no_verdict_unless_the_fault_is_gross():
    p = np.linspace(0.001, 0.008, 1000)
    y = np.arange(1000) == 950
    report = rarecast.evaluate(y, p, n_resamples=0)
    assert "worse-than-constant" in [each.code for each in report.findings]
    assert reply(report, "trusted").answer.startswith("Too few events to tell.")
    assert reply(report, "tell events").answer.startswith("Too few events to tell. Here an event")
    gross = rarecast.evaluate(y, 100 * p, n_resamples=0)
    assert reply(gross, "trusted").answer.startswith("No: they are too high")


def test_rounding_errors_show_as_zero_and_small_units_do_not():
    assert numbers.metric_value("discrimination", 3e-17) == "0"
    assert numbers.change("log_loss", 3e-17) == "0"
    actual = np.random.default_rng(0).gamma(2, 0.1, 300)
    report = rarecast.evaluate_regression(actual, np.full(300, actual.mean()))
    assert Lookup(report._evidence).shown("bias") == "0"
    tiny = rarecast.evaluate_regression(actual * 1e-15, actual * 1e-15 + 2e-17)
    assert Lookup(tiny._evidence).shown("bias") == "2.00e-17"


def test_segments_are_headed_by_their_column():
    rows = table(300).with_columns(Shop=pl.int_range(300) % 2)
    for report in (
        rarecast.Report(
            evaluate_columns(rarecast.scan_table(rows), "y", probability=["amount"], by="shop")
        ),
        rarecast.evaluate_regression(rows["price"], rows["amount"], by=rows["Shop"]),
    ):
        assert 'Segments by "Shop"' in repr(report)
    unnamed = rarecast.evaluate(rows["y"], rows["amount"], by=rows["Shop"].to_numpy())
    assert "Segments\n" in repr(unnamed)


def test_a_long_name_wraps_rather_than_splitting_its_table():
    name = "garage: mean odometer in the last 90 days over its mean in the last 180 days"
    rows = [[name, "number", Figure("0.084")], ["region", "category (6 levels)", Figure("0.063")]]
    lines = table_text(ReportTable("", ["Column", "Kind", "Importance"], rows), 100).splitlines()
    assert lines[0].split() == ["Column", "Kind", "Importance"]
    assert len(lines) == 5
    assert max(map(len, lines)) <= 100


def test_a_table_shows_markup_as_text_and_keeps_a_long_path_whole():
    name, path = "[bold]a[/] :smile:", "/folder" * 15
    shown = table_text(ReportTable("", [name, "Value"], [[name, path], ["\x1b[2J", ""]]), 60)
    assert shown.count(name) == 2
    assert path in shown
    assert shown.endswith(r"\x1b[2J")
