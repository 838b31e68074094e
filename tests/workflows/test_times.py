"""Times as people mean them: local clocks, dates that are numbers, and stray times.

Every warning is an error here, so each sound table is also shown to raise none.
"""

import pickle
import warnings
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast import DataError
from tests.seams import scorer_of

QUICK = {"learner": "logistic", "n_jobs": 1}
TREES = {"learner": "lightgbm", "n_jobs": 1}
ZONE, AT = "America/Chicago", pl.col("at")
WITH_OFFSET = AT.dt.to_string("%Y-%m-%d %H:%M:%S%:z")
AS_NUMBER = AT.dt.to_string("%Y%m%d").cast(pl.Int64)
NO_ZONE, LATE = AT.dt.replace_time_zone(None), AT.dt.hour() == 22


def table(start=datetime(2023, 4, 3), days=120, rows=2400, zone=None, risky=LATE):
    """Rows that are spread evenly from a local midnight. Events follow "x" and the risky times."""
    random = np.random.default_rng(11)
    first = pl.lit(start).dt.replace_time_zone(zone)
    seconds = pl.Series((np.arange(rows) + random.random(rows)) * days * 86_400 // rows)
    found = pl.select(at=first + pl.duration(seconds=seconds.cast(pl.Int64), time_unit="us"))
    x, noise = random.normal(size=rows), random.logistic(size=rows)
    return found.with_columns(x=x, y=4 * risky.cast(pl.Int8) + pl.Series(x + noise) > 3)


def scores(model, rows, **options):
    return model.predict_proba(rows, n_jobs=1, **options)[:, 1]


def message(report, code):
    [found] = [each.message for each in report.findings if each.code == code]
    return found


def evening(day):
    """Half past 21, 22 and 23 o'clock."""
    at = pl.Series([datetime(2023, *day, hour, 30) for hour in (21, 22, 23)])
    return pl.DataFrame({"at": at.dt.replace_time_zone(ZONE), "x": 0.0})


SUMMER, WINTER = evening((8, 15)), evening((12, 5))


@pytest.fixture(scope="module")
def named():
    return rarecast.train(table(zone=ZONE), "y", time="at", **TREES)


@pytest.fixture(scope="module")
def by_offset():
    return rarecast.train(table(zone=ZONE).with_columns(WITH_OFFSET), "y", time="at", **TREES)


@pytest.fixture(scope="module")
def naive():
    return rarecast.train(table(), "y", time="at", **TREES)


class TestZones:
    def test_the_same_instants_score_alike_however_they_are_given(self, named):
        expected = scores(named, WINTER)
        assert expected.argmax() == 1
        assert expected.tolist() == scores(named, SUMMER).tolist()
        model = pickle.loads(pickle.dumps(named))
        for zone in (ZONE, "UTC", "Asia/Kolkata"):
            rows = WINTER.with_columns(AT.dt.convert_time_zone(zone))
            text = rows.with_columns(WITH_OFFSET)
            for given in (rows, rows.to_pandas(), rows.to_dicts(), text, text.to_dicts()):
                assert scores(model, given).tolist() == expected.tolist()

    def test_a_reason_shows_the_local_time(self, named):
        scored = named.predict_table(WINTER[1], reasons=1, n_jobs=1)
        assert scored["reason_1_value"].item() == "2023-12-05 22:30:00"

    def test_an_offset_that_training_never_saw_is_a_change_of_the_clocks(self, by_offset):
        expected, text = scores(by_offset, SUMMER), WINTER.with_columns(WITH_OFFSET)
        assert expected.argmax() == 1
        in_utc = SUMMER.with_columns(AT.dt.convert_time_zone("UTC"))
        for given in (WINTER, text, text.to_dicts(), in_utc):
            assert scores(by_offset, given).tolist() == expected.tolist()
        served = scorer_of(by_offset).score(text.to_dicts(), 0, None)
        assert [each.probability for each in served] == pytest.approx(expected)

    def test_offsets_that_changed_in_training_settle_the_zone(self, tmp_path):
        table(datetime(2023, 1, 2), zone=ZONE).with_columns(WITH_OFFSET).write_csv(
            path := tmp_path / "rows.csv"
        )
        model = rarecast.train(path, "y", time="at", **TREES)
        for rows in (SUMMER, WINTER):
            assert scores(model, rows.with_columns(AT.dt.convert_time_zone("UTC"))).argmax() == 1
        assert rarecast.read_table(path)["at"].dtype.time_zone == ZONE

    @pytest.mark.parametrize(
        ("trained", "change", "cause", "as_written"),
        [
            ("naive", AT, "has a time zone, and", True),
            ("naive", WITH_OFFSET, "has a time zone, and", True),
            ("named", NO_ZONE, "has no time zone", True),
            ("by_offset", AT.dt.convert_time_zone("UTC"), "clocks have changed", False),
        ],
    )
    def test_an_hour_that_cannot_be_known_is_refused(
        self, request, trained, change, cause, as_written
    ):
        model, rows = request.getfixturevalue(trained), WINTER.with_columns(change)
        text = rows.with_columns(AT.cast(pl.String)).to_dicts()
        for given in (rows, rows.to_dicts(), text[0]):
            with pytest.raises(DataError, match=cause) as refused:
                scores(model, given)
            assert refused.value.code == "time-zone-changed"
        with pytest.raises(DataError, match=rf"records\[0\].*{cause}"):
            scorer_of(model).score(text, 0, None)
        allowed = scores(model, rows, allow="time-zone-changed")
        assert allowed.argmax() == (1 if as_written else 0)
        scorer = scorer_of(model, allow={"time-zone-changed"})
        assert [each.probability for each in scorer.score(text, 0, None)] == pytest.approx(allowed)

    def test_a_plain_date_needs_no_zone(self, named, naive):
        for model in (named, naive):
            days = [date(2023, 12, 5), "2023-12-05", "2023-12-05T00:00:00-06:00"]
            found = (model.predict_proba({"at": d, "x": 1.0}, allow="time-missing") for d in days)
            assert len({each[0, 1] for each in found}) == 1

    def test_queues_and_periods_follow_local_days(self):
        options = {"time": "at", "threshold": "top=4,per=1d", **QUICK}
        rows = table(datetime(2023, 10, 2), days=37, rows=2220, zone=ZONE)  # the clocks go back
        model = rarecast.train(rows.filter(AT.dt.month() == 10), "y", **options)
        later = rows.filter(AT.dt.month() == 11)
        flagged = later.filter(model.predict(later, n_jobs=1))
        assert flagged.group_by(AT.dt.day()).len()["len"].to_list() == [4] * 7
        midnights = later["at"].dt.truncate("1d").unique().sort()
        monitored = model.monitor(later, every="1d", n_jobs=1)
        tested = rarecast.backtest(rows, "y", every="1d", periods=3, **options)
        assert monitored.periods["period"].unique().sort().equals(midnights)
        assert tested.periods["period"].unique().sort().equals(midnights[-3:])


class TestTheTimeAsAnInput:
    def test_its_cycles_are_learnt(self, naive):
        before, risky, after = scores(naive, WINTER.with_columns(NO_ZONE))
        assert risky > 4 * max(before, after)

    @pytest.mark.parametrize(
        ("time", "options"),
        [(AT.dt.ordinal_day(), {}), (AT.dt.date(), {"label_delay": "1d"}), (AT, {"ignore": "at"})],
    )
    def test_one_that_gives_no_feature_is_not_needed(self, time, options):
        rows = table(days=15, rows=900).with_columns(time)
        model = rarecast.train(rows, "y", time="at", **options, **QUICK)
        assert scores(model, {"x": 2.0}) > scores(model, {"x": 0.0})

    def test_nothing_is_found_in_noise(self):
        rows = table(zone=ZONE).with_columns(pl.col("y").shuffle(0))

        report = rarecast.train(rows, "y", time="at", **TREES).report
        [auc] = report.metrics.filter(metric="roc_auc")["estimate"]
        assert auc == pytest.approx(0.5, abs=0.07)

    def test_a_time_of_day_that_only_the_events_lack_is_a_leak(self):
        rows = table().with_columns(pl.when("y").then(AT.dt.truncate("1d")).otherwise(AT))
        with pytest.raises(DataError, match='"at" nearly gives the answer away'):
            rarecast.train(rows, "y", time="at", **QUICK)

    def test_one_time_for_all_rows_is_refused(self):
        rows = table(rows=900).with_columns(at=2023)
        with pytest.raises(DataError, match="forward") as refused:
            rarecast.train(rows, "y", time="at", **QUICK)
        assert refused.value.code == "validation-not-forward"
        rarecast.train(rows, "y", time="at", allow=refused.value.code, **QUICK)


class TestDatesThatAreNumbers:
    ROWS = table(datetime(2022, 11, 7), days=100, rows=2000, risky=AT.dt.weekday() == 6)

    @pytest.mark.parametrize("stored", [pl.Int32, pl.Float64, pl.String])
    def test_they_give_the_model_of_the_dates(self, stored):
        dates = self.ROWS.with_columns(AT.dt.date())
        numbers = self.ROWS.with_columns(AS_NUMBER.cast(stored))
        expected = rarecast.train(dates, "y", time="at", label_delay="20d", **QUICK)
        model = rarecast.train(numbers, "y", time="at", label_delay=20, **QUICK)
        assert "leaves out 400 rows" in message(model.report, "labels-immature")
        for rows in (numbers[::99], numbers[::99].to_dicts(), dates[::99]):
            assert scores(model, rows) == pytest.approx(scores(expected, dates[::99]))

    def test_months_run_across_the_new_year(self):
        rows = table(datetime(2021, 3, 1), days=456, rows=3000).with_columns(AS_NUMBER // 100)
        tested = rarecast.backtest(rows, "y", time="at", every=3, periods=2, **QUICK)
        starts = [datetime(2022, 1, 1), datetime(2022, 4, 1)]
        assert tested.periods["period"].unique().sort().to_list() == starts
        with pytest.raises(ValueError, match="holds dates"):
            rarecast.backtest(rows, "y", time="at", every=1.5, **QUICK)
        as_a_number = rarecast.train(rows.filter(AT < 202110), "y", **QUICK)
        monitored = as_a_number.monitor(rows.filter(AT >= 202110), time="at", every=1, n_jobs=1)
        assert monitored.periods["period"].n_unique() == 8

    def test_another_column_is_dates_only_if_it_surely_is(self):
        row = pl.int_range(pl.len())
        rows = self.ROWS.with_columns(
            AS_NUMBER, stated=AS_NUMBER, code=201001 + row % 9, price=200000 + row % 50
        )
        model = rarecast.train(rows, "y", types={"stated": "number"}, **QUICK)
        assert [column.name for column in model._model.columns if column.kind == "date"] == ["at"]


class TestStrayTimes:
    ROWS = table(days=60, rows=1800)
    STRAYS = ROWS[:3].with_columns(at=pl.Series([datetime(y, 1, 1) for y in (1970, 1970, 2041)]))
    BOTH = pl.concat([ROWS, STRAYS])

    @pytest.mark.parametrize("delay", [None, "10d"])
    def test_they_change_nothing_in_training(self, delay):
        clean, model = (
            rarecast.train(rows, "y", time="at", label_delay=delay, **QUICK)
            for rows in (self.ROWS, self.BOTH)
        )
        assert scores(model, self.BOTH).tolist() == scores(clean, self.BOTH).tolist()
        assert "3 rows, such as one at 2041-01-01" in message(model.report, "time-missing")
        assert "time-missing" not in {finding.code for finding in clean.report.findings}

    def test_they_set_neither_the_periods_nor_today(self):
        options = {"time": "at", "label_delay": "10d", **QUICK}
        earlier = table(datetime(2023, 1, 2), days=80)
        model = rarecast.train(earlier, "y", **options)
        for measure in (
            lambda rows: rarecast.backtest(rows, "y", every="1w", periods=1, **options).periods,
            lambda rows: model.monitor(rows, n_jobs=1).periods,
            lambda rows: model.evaluate(rows, n_jobs=1).metrics,
        ):
            assert measure(self.BOTH).equals(measure(self.ROWS))

    def test_they_do_not_stretch_the_windows_of_a_history(self):
        random = np.random.default_rng(2)
        shop, surge = random.integers(0, 60, 1800), random.normal(size=1800)
        rows = self.ROWS.with_columns(
            shop=shop,
            x=random.normal(0, 5, 60)[shop] + surge,
            y=2.5 * surge + random.logistic(size=1800) > 4,
        )
        strays = rows[:2].with_columns(AT - timedelta(days=20_000))
        clean, model = (
            rarecast.train(each, "y", time="at", entities="shop", **QUICK)
            for each in (rows, pl.concat([rows, strays]))
        )
        new, past = rows[-30:].drop("y"), pl.concat([rows[:-30], strays])
        assert scores(model, new, history=past) == pytest.approx(
            scores(clean, new, history=rows[:-30])
        )


@pytest.mark.parametrize("interval", ["1mo", "1y"])
def test_a_panels_periods_are_not_told_apart_by_their_weekday(interval):
    starts = pl.date_range(date(2011, 1, 1), date(2030, 1, 1), interval, eager=True)[:14]
    random, period = np.random.default_rng(4), np.arange(3200) // 400
    x, noise = random.normal(size=3200), random.logistic(size=3200)
    y = x + noise + random.normal(0, 0.5, 8)[period] > 2.5
    rows = pl.DataFrame({"at": starts.gather(period), "x": x, "y": y})
    with warnings.catch_warnings(action="ignore"):  # the event rate moves
        model = rarecast.train(rows, "y", time="at", **QUICK)
    assert np.ptp(scores(model, pl.DataFrame({"at": starts[8:], "x": 1.0}))) == 0
