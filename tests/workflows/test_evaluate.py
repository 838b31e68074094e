"""What is said of a finished model, on its test rows and on new ones."""

import lightgbm
import numpy as np
import polars as pl
import pytest

import rarecast
from tests.seams import set_limits
from tests.synthetic import claims, codes, estimate

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
ROW = pl.int_range(pl.len())


def fit(table, **options):
    return rarecast.train(table, "y", learner="logistic", n_jobs=1, **options)


def found(report):
    return {finding.code: finding.message for finding in report.findings}


def blurred(table, where=True):
    """Replace most of the strongest column by noise, leaving its distribution as it was."""
    return table.with_columns(
        a=pl.when(where).then(0.3 * pl.col("a") + 0.95 * pl.col("noise")).otherwise("a")
    )


@pytest.fixture(scope="module")
def model():
    return fit(claims(10_000)[0])


def test_a_ranking_that_has_decayed_is_reported_and_retuning_does_not_hide_it(model):
    later = blurred(claims(seed=1)[0])
    assert "train again" in found(model.evaluate(later))["ranking-decayed"]
    with pytest.warns(rarecast.DataWarning, match="ranking-decayed"):
        retuned = model.retune(later)
    assert "ranking-decayed" in codes(retuned.retune(threshold=0.1))
    assert "ranking-decayed" in found(retuned.evaluate(blurred(claims(seed=2)[0])))


def test_like_rows_are_neither_decay_nor_seen(model):
    reports = [
        model.evaluate(claims(rows, seed)[0]) for seed in range(1, 9) for rows in (300, 8000)
    ]
    assert not [r for r in reports if found(r).keys() & {"ranking-decayed", "seen-rows"}]


def test_a_model_of_noise_has_no_ranking_to_lose():
    def noise(seed):
        return claims(3000, seed)[0].with_columns(pl.col("y").shuffle(seed))

    for seed in range(6):
        assert "ranking-decayed" not in found(fit(noise(seed)).evaluate(noise(seed + 50)))


def test_decay_within_the_table_shows_in_the_test_period():
    steady = claims(12_000)[0].with_columns(t=ROW)
    assert "ranking-decayed" not in codes(fit(steady, time="t"))
    assert "ranking-decayed" in codes(fit(blurred(steady, ROW >= 9600), time="t"))


@pytest.mark.parametrize("most_events", [4096, 300])
def test_training_rows_are_recognised_in_any_form_and_share(monkeypatch, tmp_path, most_events):
    set_limits(monkeypatch, overlap_events=most_events)
    old, new = claims(10_000)[0], claims(10_000, seed=1)[0]
    fit(old, test_size=0).save(tmp_path / "m")
    model = rarecast.load(tmp_path / "m")
    old.reverse().write_csv(tmp_path / "old.csv")
    with pytest.raises(rarecast.DataError, match="About 100%"):
        model.evaluate(tmp_path / "old.csv")
    mixed = pl.concat([old[:3000], new[:7000]]).to_pandas()
    message = found(model.evaluate(mixed, allow="seen-rows"))["seen-rows"]
    assert int(message[6:8]) == pytest.approx(30, abs=7)


def test_test_rows_and_rows_that_match_by_chance_are_not_seen():
    table = claims(10_000)[0].with_columns(t=ROW)
    tested = fit(table, time="t", test_size=0.2, refit=False)
    assert "seen-rows" not in found(tested.evaluate(table[8000:]))
    for digits in (0, 1):
        old, new = (
            claims(8000, seed)[0].with_columns(pl.col("a", "b").round(digits)) for seed in (0, 1)
        )
        assert "seen-rows" not in found(fit(old.drop("noise")).evaluate(new))


def test_a_floor_is_judged_on_the_test_rows():
    steady = claims(12_000)[0].with_columns(t=ROW)
    louder = steady.with_columns(pl.col("a") + 1.0 * (ROW >= 9600))
    options = {"time": "t", "threshold": "max_fpr=0.05"}
    assert codes(fit(steady, **options)).keys() & {"promise-holds", "promise-unclear"}
    assert "on the test rows" in codes(fit(louder, **options))["promise-broken"].message
    assert "promise-broken" in codes(
        fit(louder, time="t", refit=False).retune(threshold="max_fpr=0.05")
    )
    assert "promise-broken" in found(rarecast.compare(louder, "y", learner="logistic", **options))
    assert not [c for c in codes(fit(louder, test_size=0, **options)) if c.startswith("promise")]


@pytest.mark.parametrize("later_intercept", [-5.0, -2.4])
def test_our_own_model_is_never_told_to_correct_or_weigh_again(later_intercept):
    early, late = claims(8000)[0], claims(2000, seed=1, intercept=later_intercept)[0]
    table = pl.concat([early, late]).with_columns(t=ROW)
    for report in (
        fit(table, time="t", refit=False).report,
        rarecast.compare(table, "y", time="t", learner="logistic"),
    ):
        [message] = [m for code, m in found(report).items() if code.startswith("probabilities-too")]
        assert "Retune" in message
        assert not [word for word in ("undersampling", "sample_weight") if word in str(report)]


@pytest.mark.parametrize("rule", ["f1", "youden", "max_flag_rate=0.05"])
def test_the_threshold_lies_inside_a_gap_between_the_classes(rule):
    def apart(rows, seed):
        random = np.random.default_rng(seed)
        event = np.arange(rows) % 20 == 0
        return pl.DataFrame({"x": random.normal(size=rows) - 14 * event, "y": event})

    first = fit(apart(800, 0), threshold=rule, test_size=0, allow="leakage")
    for each in (first, first.retune(threshold="mcc"), first.retune(apart(400, 2), threshold="f1")):
        assert estimate(each.evaluate(apart(20_000, 1)), "f1") == 1


def test_an_isotonic_calibration_finds_no_ranking_in_noise():
    noise = claims(3000)[0].with_columns(pl.col("y").shuffle(0))
    plain, stepped = (
        fit(noise, calibration=method, test_size=0) for method in ("none", "isotonic")
    )
    for model in (stepped, plain.retune(calibration="isotonic")):
        assert estimate(model.report, "roc_auc") == pytest.approx(estimate(plain.report, "roc_auc"))
        assert "optimistic-calibration" in codes(model)


def test_the_calibration_gets_no_verdict_on_seen_rows_or_on_one_class(model):
    def verdicts(table):
        report = model.evaluate(table, allow="seen-rows")
        return [code for code in found(report) if code.startswith("calibration")]

    new = claims(seed=1)[0]
    assert len(verdicts(new)) == 1
    assert verdicts(new.filter("y")) == verdicts(claims(10_000)[0]) == []


def test_an_imported_model_is_compared_with_the_rows_that_last_tuned_it():
    own, new, newer = (claims(3000, seed)[0].drop("region") for seed in range(3))
    fitted = lightgbm.LGBMClassifier(n_jobs=1, verbose=-1).fit(own.drop("y").to_pandas(), own["y"])
    tuned = rarecast.from_lightgbm(fitted).retune(own).retune(new)
    assert "ranking-decayed" not in found(tuned.evaluate(newer))
    assert "ranking-decayed" in found(tuned.evaluate(blurred(newer)))
