"""A history that would give wrong scores is refused, and an ordinary one is not."""

from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from msgspec import structs

import rarecast
from rarecast import DataError
from rarecast._core.column import Column
from rarecast._core.time.duration import DAY
from rarecast._history.coverage import Coverage
from rarecast._history.needs import with_features
from rarecast._history.rows import EVENT, key_of
from rarecast._history.shortfalls import shortfalls
from rarecast._history.spec import HistorySpec
from rarecast._history.statistics import HistoryFeature
from rarecast._model.artifact import Artifact
from rarecast._online.records import RecordWarning
from rarecast._storage.validation import validate
from tests.seams import scorer_of
from tests.synthetic import codes

TIME, SHORT = pl.col("timestamp"), "history-short"
IS_OLD = datetime(2025, 4, 5) > TIME
pytestmark = [
    pytest.mark.filterwarnings("error::rarecast.DataWarning"),
    pytest.mark.filterwarnings("ignore:.*drift"),
    pytest.mark.usefixtures("few_resamples"),
]


def refusal_of(call, *arguments, **keywords):
    with pytest.raises(DataError) as refused:
        call(*arguments, **keywords)
    assert refused.value.code == SHORT
    return refused


def labelled_if(condition):
    return lambda rows: rows.with_columns(pl.when(condition).then("fraud"))


def as_records(rows):
    return rows.with_columns(TIME.cast(str)).to_dicts()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: [], "has nothing before"),
        (lambda rows: rows.tail(300), "reaches back only"),
        (lambda rows: rows.filter(IS_OLD), "no row in the 20 days before 2025-04-25"),
        (lambda rows: pl.concat([rows.filter(IS_OLD), rows.tail(400)]), "no row in the 18"),
        (lambda rows: rows.with_columns(card="x" + pl.col("card")), 'none of the .* of "card"'),
        (lambda rows: rows.with_columns(card=pl.lit(None, str)), 'none of the .* of "card"'),
        (lambda rows: rows[::4], "looks like a sample"),
        (lambda rows: rows.filter(pl.int_range(pl.len()) % 7 > 2), "may be sampled"),
        (lambda rows: rows.filter(pl.col("amount") > 15), '"amount" under 15'),
        (lambda rows: rows.filter(pl.col("amount") < 55), '"amount" over 54'),
        (lambda rows: rows.filter(fraud=1), "has no row in the"),
        (lambda rows: rows.with_columns(pl.when(IS_OLD).then(TIME)), '"timestamp" in 4,'),
        (lambda rows: rows.with_columns(fraud=0), "no event among its"),
        (lambda rows: rows.with_columns(fraud=pl.col("fraud") * IS_OLD), "no event among the"),
        (lambda rows: rows.with_columns(fraud=1 - pl.col("fraud")), "events among its"),
        (lambda rows: pl.concat([rows, rows.filter(fraud=1)]), "copies of its events"),
        (lambda rows: rows.filter(pl.col("card").hash(1) % 2 == 0), "no older row of the"),
        (
            lambda rows: rows.with_columns(pl.when(IS_OLD).then("card").otherwise(pl.lit("0"))),
            'one new "card"',
        ),
        (lambda rows: rows.with_columns(-pl.col("amount")), 'zero or negative in "amount"'),
        (
            lambda rows: rows.with_columns(pl.when(TIME.dt.month() < 4).then("terminal")),
            'empty in "terminal"',
        ),
        (labelled_if(False), "no labels for any"),
        (labelled_if(pl.col("fraud") == 1), "all of them events"),
        (labelled_if(IS_OLD | (pl.col("fraud") == 1)), "labels for only"),
        (labelled_if(IS_OLD | (TIME.max() == TIME)), "labels"),
    ],
)
def test_a_faulty_history_is_refused_unless_allowed(model, earlier, later, change, cause):
    rows, history = later[:200], change(earlier)
    refusal_of(model.predict_proba, rows, history=history).match(cause)
    assert np.isfinite(model.predict_proba(rows, history=history, allow=SHORT)).all()


def test_a_history_whose_feed_has_nearly_stopped_is_refused(model, earlier, later):
    is_kept = (datetime(2025, 4, 17) > TIME) | (pl.int_range(pl.len()) % 15 == 0)
    refused = refusal_of(model.predict_proba, later[:400], history=earlier.filter(is_kept))
    refused.match("has only .* rows in the 7 days")


def test_a_history_that_lacks_much_of_its_last_month_is_refused(model, earlier, later):
    is_kept = (datetime(2025, 3, 26) > TIME) | (pl.int_range(pl.len()) % 5 > 1)
    refused = refusal_of(model.predict_proba, later, history=earlier.filter(is_kept))
    refused.match("has only .* rows from 2025-0.* partly loaded")


def test_numbers_that_move_or_are_of_other_entities_show_no_filter(model, earlier, later):
    amount = pl.col("amount")
    dear = earlier.with_columns(amount.clip(15))
    model.predict_proba(later.with_columns(amount / 3), history=dear, allow="mixed-units")
    in_time = pl.when(datetime(2025, 5, 1) > TIME).then(amount.clip(15)).otherwise(amount)
    model.predict_proba(later.with_columns(in_time), history=dear)
    busiest = later["card"].value_counts().sort("count", "card")["card"][-15:]
    of_a_few = pl.when(pl.col("card").is_in(busiest.implode())).then(1.0).otherwise(amount.clip(15))
    model.predict_proba(later.with_columns(amount=of_a_few), history=dear)
    newcomers = later[::4].with_columns(card="new" + pl.col("card"), amount=1.0)
    model.predict_proba(pl.concat([later.with_columns(amount.clip(15)), newcomers]), history=dear)


@pytest.mark.parametrize("method", ["predict_table", "evaluate", "retune", "monitor"])
def test_every_command_refuses_a_stale_history(model, earlier, later, method):
    refusal_of(getattr(model, method), later, history=earlier.filter(IS_OLD))


def test_an_allowed_history_is_noted_in_the_report(model, earlier, later):
    report = model.evaluate(later, history=earlier.filter(IS_OLD), allow=SHORT)
    assert {f.code: f.level for f in report.findings}[SHORT] == "info"


def test_a_backtest_refuses_a_period_that_follows_a_gap(payments, options):
    holed = payments.filter(~TIME.is_between(datetime(2025, 4, 14), datetime(2025, 4, 29)))
    options = options | {"every": "1w", "periods": 1, "learner": "logistic", "learner_params": None}
    refusal_of(rarecast.backtest, holed, "fraud", **options)
    report = rarecast.backtest(holed, "fraud", **options, allow=SHORT)
    assert {f.code: f.level for f in report.findings}[SHORT] == "info"


def test_a_few_days_may_lack_their_own_labels_and_a_month_may_not(model, payments):
    past, month = payments.filter(IS_OLD), payments.filter(~IS_OLD)
    refusal_of(model.predict_proba, month.drop("fraud"), history=past)
    model.predict_proba(month[:1000].drop("fraud"), history=past)
    model.predict_proba(month.drop("fraud"), history=payments)
    model.predict_proba(month, history=labelled_if(IS_OLD)(payments))


@pytest.mark.parametrize("year", [1970, 2052])
def test_a_stray_time_loses_its_own_score_and_hides_no_fault(model, earlier, later, year):
    stray = later[0].with_columns(TIME.dt.replace(year=year))
    rows = pl.concat([later[:200], stray])
    with pytest.warns(rarecast.DataWarning, match="1 of 201 rows.*time-missing"):
        found = model.predict_table(rows, history=earlier)["probability"]
    assert found.to_list() == [*model.predict_proba(later[:200], history=earlier)[:, 1], None]
    refusal_of(model.predict_table, rows, history=earlier.tail(300))


def test_a_late_arrival_that_the_history_covers_is_scored(model, earlier, later):
    rows = pl.concat([later[:200], earlier[-4000]])
    alone = model.predict_proba(earlier[-4000], history=earlier)
    assert (model.predict_proba(rows, history=earlier)[-1] == alone).all()


def test_rows_that_have_lost_their_entity_are_refused(model, earlier, later):
    with pytest.raises(DataError, match='placeholder in "card"') as refused:
        model.predict_proba(later[:50].with_columns(card=pl.lit(None, str)), history=earlier)
    assert refused.value.code == "newly-missing"
    scorer = scorer_of(model, earlier)
    with pytest.raises(DataError, match='placeholder in "card"'):
        scorer.score(as_records(later[:50].with_columns(card=None)), 0, None)


def test_ids_that_are_lost_in_many_rows_to_score_are_refused(model, earlier, later):
    for card in (pl.lit("X"), pl.when(pl.int_range(later.height) % 5 > 1).then("card")):
        rows = later.with_columns(card=card)
        refusal_of(model.predict_proba, rows, history=earlier).match("no older row of the")


def test_ids_that_changed_their_format_some_time_ago_are_refused(model, earlier, later):
    changed = earlier["timestamp"].max() - timedelta(days=10)
    card = pl.when(changed < TIME).then(pl.format("new-{}", "card")).otherwise("card")
    rows, history = (table.with_columns(card=card) for table in (later, earlier))
    refusal_of(model.predict_proba, rows, history=history).match("ids may have changed then")


def test_a_history_that_lost_its_events_for_a_while_is_refused(model, earlier, later):
    age = earlier["timestamp"].max() - TIME
    is_lost = age.is_between(timedelta(days=12), timedelta(days=50))
    history = earlier.with_columns(fraud=pl.col("fraud") * ~is_lost)
    refusal_of(model.predict_proba, later, history=history).match("no event among the")


@pytest.mark.parametrize("placeholder", ["0", "Unknown"])
def test_a_placeholder_is_not_taken_for_one_busy_card(model, earlier, later, placeholder):
    card = pl.when(pl.int_range(pl.len()) % 8 == 0).then(pl.lit(placeholder)).otherwise("card")
    with pytest.raises(DataError, match='placeholder in "card"'):
        model.predict_proba(later.with_columns(card=card), history=earlier)


def test_a_burst_of_new_cards_is_scored(model, earlier, later):
    rows = later[:300]
    burst = rows.with_columns(card=pl.format("new {}", pl.int_range(300)))
    assert np.isfinite(model.predict_proba(pl.concat([rows, burst]), history=earlier)).all()


def test_a_history_in_another_currency_is_refused(model, earlier, later):
    with pytest.raises(DataError, match="another unit"):
        model.predict_proba(later, history=earlier.with_columns(pl.col("amount") / 3))


def test_a_few_rows_are_no_history_for_themselves(model, later):
    rows = later[:10]
    refusal_of(model.predict_proba, rows, history=rows)


def test_ordinary_histories_are_accepted(model, earlier, later):
    rows, one = later[:200], later[0]
    right = model.predict_proba(rows, history=earlier)
    young = labelled_if(TIME.max() - timedelta(days=2, hours=2) > TIME)(earlier)
    assert (model.predict_proba(rows[:100], history=young) == right[:100]).all()
    unseen_gap = earlier.filter(~TIME.is_between(datetime(2025, 3, 3), datetime(2025, 3, 20)))
    assert (model.predict_proba(rows, history=unseen_gap) == right).all()
    own = earlier.filter((pl.col("card") == one["card"]) | (pl.col("terminal") == one["terminal"]))
    assert (model.predict_proba(one, history=own) == right[0]).all()
    model.predict_proba(rows, history=labelled_if(pl.int_range(pl.len()) % 9 > 0)(earlier))
    model.predict_proba(rows[:15].with_columns(card="new" + pl.col("card")), history=earlier)
    model.predict_proba(later[:800:4], history=earlier[::4])  # business has gone quiet
    first_days = earlier[:900]
    model.predict_proba(first_days, history=first_days)


def test_a_model_that_stores_no_description_of_its_training_still_judges(model, earlier, later):
    spec = model._model.history
    bare = HistorySpec(*structs.astuple(spec)[: spec.__struct_fields__.index("start")])
    old, records = structs.replace(model._model, history=bare), as_records(later[:30])
    old = type(model)(structs.replace(model._artifact, model=old))
    scorer = scorer_of(old, earlier)
    expected = model.predict_proba(later[:30], history=earlier)[:, 1]
    assert [each.probability for each in scorer.score(records, 0, None)] == expected.tolist()
    scorer = scorer_of(old, labelled_if(False)(earlier))
    refusal_of(scorer.score, records, 0, None)


def test_the_service_gives_no_score_from_a_stale_history(model, earlier, later):
    fresh, stale = as_records(later[[0, -1]])
    scorer = scorer_of(model, earlier)
    refusal_of(scorer.score, [stale], 0, None).match("has no row in the 15 days")
    first, second = scorer.score([fresh, stale], 1, None)
    assert first == scorer.score([fresh], 1, None)[0]
    assert (first.warnings, second.warnings) == ([], [RecordWarning(SHORT)])
    assert (second.probability, second.prediction, second.reasons) == (None, None, [None])
    [filled] = scorer.score([stale], 0, as_records(later[:-1]))
    assert filled.probability == model.predict_proba(later, history=earlier)[-1, 1]
    [allowed] = scorer_of(model, earlier, allow={SHORT}).score([stale], 0, None)
    assert allowed.probability > 0
    assert allowed.warnings == [RecordWarning(SHORT)]


def test_the_service_gives_no_score_to_a_stray_time(model, earlier, later):
    records = as_records(later[:30])
    scorer = scorer_of(model, earlier)
    strays = [records[0] | {"timestamp": f"{year}-01-01 09:30"} for year in (1970, 2052)]
    found = [each.probability for each in scorer.score([*strays, *records], 0, None)]
    assert found == [None, None, *model.predict_proba(later[:30], history=earlier)[:, 1]]


def test_the_service_sees_that_non_events_were_sampled(model, earlier, later):
    sample = earlier.filter((pl.col("fraud") == 1) | (pl.int_range(pl.len()) % 5 == 0))
    scorer = scorer_of(model, sample)
    refusal_of(scorer.score, as_records(later[0]), 0, None).match("looks like a sample")


def test_weights_must_not_differ_within_an_entity(earlier, options):
    options = options | {"entities": "card", "sample_weight": "w", "label_delay": None}
    options |= {"learner": "logistic", "learner_params": None, "test_size": 0}
    by_row = earlier.with_columns(w=1.0 + pl.int_range(pl.len()) % 2)
    refusal_of(rarecast.train, by_row, "fraud", **options).match('sample_weight .* "card"')
    assert codes(rarecast.train(by_row, "fraud", **options, allow=SHORT))[SHORT].level == "info"
    by_card = earlier.with_columns(w=1.0 + (pl.col("card") > "C00100"))
    assert not {SHORT, "history-unused"} & codes(rarecast.train(by_card, "fraud", **options)).keys()


def test_weights_on_pure_noise_keep_no_feature_and_are_not_refused(earlier):
    random, rows = np.random.default_rng(0), 3000
    noise = earlier[:rows].with_columns(fraud=random.random(rows) < 0.1, w=1 + random.random(rows))
    options = {"time": "timestamp", "entities": "card", "label_delay": 0, "learner": "logistic"}
    model = rarecast.train(noise, "fraud", sample_weight="w", **options, n_jobs=1)
    assert "history-unused" in codes(model)


@pytest.mark.parametrize(
    "change",
    [
        {"time": Column("amount", "date")},
        {"target": Column("card", "category")},
        {"entity_counts": (1, 2, 3)},
        {"rows": 0},
        {"labelled_share": 1.5},
        {"deepest_lull": 1.5},
    ],
)
def test_a_model_whose_history_contradicts_itself_is_not_valid(model, change):
    spec = structs.replace(model._model.history, label_delay=0.0, **change)
    with pytest.raises(ValueError, match="history"):
        validate(Artifact(structs.replace(model._model, history=spec)))


CARD, DATE = Column("card", "category"), Column("at", "date")


def panel(days, cards=40):
    """Return a row for each card at each time, as the history's reader would."""
    times = np.repeat(np.asarray(days, float) * DAY, cards)
    rows = np.arange(len(times))
    return pl.DataFrame({"time": times, EVENT: rows % 13 == 0, key_of(CARD): rows % cards})


def causes(training, history, data, statistic="count", days=(7, 90), delay="2d"):
    features = [HistoryFeature.of(statistic, CARD, each * DAY, DATE) for each in days]
    spec = with_features(HistorySpec(DATE, Column("y", "category"), delay), features, training)
    found = shortfalls(spec, Coverage.of(spec, history), Coverage.of(spec, data))
    return [shortfall.cause for shortfall in found]


@pytest.mark.parametrize("statistic", ["count", "event_rate"])
@pytest.mark.parametrize(
    ("times", "days"),
    [
        ([day for day in range(300) if day % 7 < 5], (7, 30)),
        (np.cumsum([31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31] * 3), (60, 365)),
        (np.arange(9) * 365, (730, 1095)),
    ],
    ids=["weekdays", "months", "years"],
)
def test_a_calendar_like_trainings_has_no_gap_until_steps_are_missed(times, days, statistic):
    training, options = panel(times[: len(times) * 2 // 3]), (statistic, days, 0.0)
    for end in range(len(times) * 2 // 3, len(times))[:7]:
        assert not causes(training, panel(times[:end]), panel(times[end : end + 1]), *options)
    missed = 6 if len(times) > 100 else 1
    assert causes(training, panel(times[: -1 - missed]), panel(times[-1:]), *options)


def test_a_long_weekend_is_no_gap():
    weekdays = [day for day in range(200) if day % 7 < 5]
    history = panel([day for day in weekdays if day <= 192])  # up to a Thursday
    assert not causes(panel(weekdays[:100]), history, panel([197]), days=(1, 14))


def test_weeks_may_be_quiet_if_they_were_so_a_year_before():
    def with_quiet(*starts):
        quiet = [day for start in starts for day in range(start, start + 21)]
        busy = [day for day in range(600) if day not in quiet]
        return pl.concat([panel(busy), panel(quiet, cards=2)]).sort("time")

    training, today = with_quiet(214)[:15_000], panel([600, 601])
    assert not causes(training, with_quiet(214, 579), today)
    assert any("has only" in cause for cause in causes(training, with_quiet(579), today))


def traffic(pace, days=330):
    """Return rows at random times, with quiet weekends. ``pace`` scales each day's number."""
    random, day = np.random.default_rng(0), np.arange(days)
    day = np.repeat(day, random.poisson(np.where(day % 7 < 5, 200, 60) * pace(day)))
    return panel(np.sort(day + random.random(len(day))), cards=1).with_columns(
        pl.Series(key_of(CARD), random.integers(200, size=len(day)))
    )


def lull(*spans, share=0.4):
    return lambda day: np.where(sum((a <= day) & (day < b) for a, b in spans), share, 1)


@pytest.mark.parametrize("days", [1, 30])
@pytest.mark.parametrize(
    ("pace", "is_refused"),
    [
        (lull((271, 301)), True),
        (lull((280, 301), share=0.5), True),
        (lambda day: lull((271, 301))(day) * (1 + day / 200), True),
        (lull((287, 301)), False),
        (lull((271, 330)), False),
        (lull((271, 298)), False),
        (lull((80, 110), (271, 301)), False),
        (lull((301, 330), share=2.5), False),
        (lambda day: 1 - 0.6 * np.cos((day - 290) / 20), False),
        (lambda day: np.exp(day / 100 - 2), False),
    ],
    ids=[
        *("month", "three weeks", "month in growth", "holiday", "goes on", "has ended"),
        *("as in training", "boom", "season", "growth"),
    ],
)
def test_a_lull_is_refused_only_if_it_is_long_and_ends_with_the_history(pace, is_refused, days):
    rows, day = traffic(pace), pl.col("time") / DAY
    tables = (rows.filter(part) for part in (day < 200, day < 301, day.is_between(301, 301 + days)))
    assert bool(causes(*tables)) == is_refused


def test_a_monthly_panel_needs_most_of_its_last_month():
    months, options = np.arange(30) * 30, ("count", (60, 365), 0.0)
    training, today = panel(months[:20], 400), panel(months[-1:], 400)
    history = pl.concat([panel(months[:-2], 400), panel(months[-2:-1], 160)])
    assert "has only 160 rows" in causes(training, history, today, *options)[0]
    assert not causes(training, history, today[:160], *options)


def test_a_gap_or_labels_that_no_feature_sees_do_not_matter():
    training, today = panel(range(200)), panel([220])
    assert not causes(training, panel(range(220)).with_columns(event=pl.lit(None, bool)), today)
    assert not causes(training, panel(range(200)), today, "event_rate", delay="21d")
    assert causes(training, panel(range(200)), today, "event_rate", delay="7d")


def test_a_gap_is_forgotten_after_a_while():
    training, days = panel(range(200)), [*range(210), *range(215, 260)]
    assert causes(training, panel([day for day in days if day < 220]), panel([220]))
    assert not causes(training, panel(days), panel([260]))


def test_labels_that_came_last_night_serve_the_whole_day():
    hours = np.arange(24 * 60) / 24
    history = panel(hours, cards=20).with_columns(pl.when(pl.col("time") < 58 * DAY).then(EVENT))
    for today in (60 + hours[:24], [60.99]):
        assert not causes(panel(hours, cards=20), history, panel(today), "event_rate", (1, 14))


@pytest.mark.parametrize(("step", "delay"), [(7, "1w"), (30, "30d"), (30, "45d")])
def test_a_panel_needs_the_labels_of_its_last_period_that_is_due(step, delay):
    times, options = np.arange(40) * step, ("event_rate", (3 * step, 12 * step), delay)
    last_due = times[-3 if delay == "45d" else -2] * DAY
    for closed, expected in (("both", 0), ("left", 1)):
        is_known = pl.col("time").is_between(0, last_due, closed=closed)
        history = panel(times[:-1]).with_columns(pl.when(is_known).then(EVENT))
        assert len(causes(panel(times[:30]), history, panel(times[-1:]), *options)) == expected


def test_a_day_after_holidays_needs_none_of_the_labels_that_fall_due_in_it():
    def working(days):
        return panel([day + hour / 24 for day in days for hour in range(8, 18)], cards=10)

    weekdays = [day for day in range(200) if day % 7 < 5]
    history = working(day for day in weekdays if day < 196 and day not in (190, 191, 192))
    history = history.with_columns(pl.when(pl.col("time") < 193 * DAY).then(EVENT))
    for today in (working([196]), working([196])[-1]):
        assert not causes(working(weekdays[:100]), history, today, "event_rate", (7,), "3d")


def test_the_rows_of_a_card_are_not_the_history_of_its_shop():
    shop, index = Column("shop", "category"), pl.int_range(pl.len())
    rows = panel(range(201), cards=100).with_columns((index % 7).alias(key_of(shop)))
    features = [HistoryFeature.of("count", each, 30 * DAY, DATE) for each in (CARD, shop)]
    past, one = rows[:-100], rows[-1]
    spec = with_features(HistorySpec(DATE, Column("y", "category"), None), features, past)
    of_card, of_shop = (pl.col(key) == one[key][0] for key in map(key_of, (CARD, shop)))

    def found(picked):
        history = Coverage.of(spec, past.filter(picked))
        return [each.cause for each in shortfalls(spec, history, Coverage.of(spec, one))]

    assert 'other rows of their "shop"' in found(of_card)[0]
    assert not found(of_card | of_shop)


def test_as_few_labels_as_in_training_are_enough():
    sparse = panel(range(220)).with_columns(pl.when(pl.int_range(pl.len()) % 7 < 2).then(EVENT))
    assert not causes(sparse[:8000], sparse, panel([220]), "event_rate")
    assert causes(panel(range(200)), sparse, panel([220]), "event_rate")


def test_an_empty_history_suits_one_row_where_new_entities_are_common():
    regulars = panel(range(200), cards=10)
    passers_by = regulars.with_columns((pl.int_range(pl.len()) // 4).alias(key_of(CARD)))
    assert causes(regulars, regulars.clear(), panel([200], cards=1))
    assert not causes(passers_by, regulars.clear(), panel([200], cards=1))
    assert causes(passers_by, regulars.clear(), panel([200], cards=5))
