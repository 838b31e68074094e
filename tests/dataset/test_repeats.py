"""Copies of rows and recurring customers, in synthetic tables whose labels are mostly noise."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._scan import Collector, collect
from tests.preparing import prepared_with
from tests.seams import set_limits
from tests.synthetic import claims, codes, estimate, in_parts

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]
ROW = pl.int_range(pl.len())


def fit(table, **options):
    return rarecast.train(table, "y", learner="lightgbm", test_size=0, **options)


def prepared(table, **options):
    return prepared_with(table, **{"test_size": 0.0, **options})


def refusal_of(table, **options):
    with pytest.raises(rarecast.DataError) as caught:
        prepared(table, **options)
    return caught.value.code, str(caught.value)


def noise(rows=1200, seed=0):
    random = np.random.default_rng(seed)
    table = pl.DataFrame(random.normal(size=(rows, 5)), schema=list("pqrst"))
    return table.with_columns(y=random.random(rows) < 0.1)


def visits(seed=0, patients=500):
    """Return two to eight visits of each patient, whose label is fixed and has no cause."""
    random = np.random.default_rng(seed)
    who = random.permutation(np.repeat(np.arange(patients), random.integers(2, 9, patients)))
    age, town, ward = random.integers(18, 90, (3, patients))[:, who]
    return pl.DataFrame(
        {
            "patient": [f"p{number}" for number in who],
            "height": random.normal(170, 10, patients)[who],
            "age": age,
            "town": [f"t{number % 25}" for number in town],
            "ward": ward % 9,
            "fasting": random.random(len(who)) < 0.5,
            "pulse": random.normal(size=len(who)),
            "y": (random.random(patients) < 0.15)[who],
        }
    )


def folds_of_each(data, names):
    """Return the mean number of folds that the events of each name fall in, over all the table."""

    def summarise(rows):
        return np.column_stack([rows.targets.position, data.split.fold_ids(rows.targets)])

    position, fold = collect(data.table.rows, Collector(summarise, np.concatenate)).T
    folds = pl.DataFrame({"name": names[position], "fold": fold}).filter(pl.col("fold") >= -1)
    return folds.group_by("name").agg((pl.col("fold") % 100).n_unique())["fold"].mean()


def test_copies_with_new_ids_get_the_figures_and_intervals_of_the_original():
    once, thrice = fit(noise()), fit(pl.concat([noise()] * 3).with_columns(load_id=ROW))
    assert estimate(thrice.report, "roc_auc") == pytest.approx(0.5, abs=0.08)
    widths = [
        model.report.metrics.filter(metric="roc_auc").select(pl.col("upper") - pl.col("lower"))
        for model in (once, thrice)
    ]
    assert widths[1].item() == pytest.approx(widths[0].item(), rel=0.2)
    assert codes(thrice)["duplicate-rows"].level == "info"
    assert "duplicate-rows" not in codes(once)


def test_a_row_number_that_was_copied_with_its_row_is_no_input():
    table = pl.concat([noise().with_row_index("line")] * 3)
    assert [column.name for column in prepared(table).schema.columns] == list("pqrst")
    assert prepared(table, types={"line": "number"}).schema.columns[0].name == "line"


def test_copies_outside_the_sample_of_a_long_table_are_kept_together(monkeypatch, tmp_path):
    set_limits(monkeypatch, profiled_non_events=500)
    table = noise(3000).with_columns(note=pl.format("seen by the desk on day {}", ROW))
    table = pl.concat([table, table[:900]]).with_columns(line=ROW, loaded=ROW / 7)
    data = prepared(in_parts(table, tmp_path / "parts", 3), ignore=["loaded"], test_size=0.2)
    assert folds_of_each(data, table["p"]) == 1


def test_a_block_of_blank_rows_among_copies_is_spread_over_the_folds():
    blank = noise(600).with_columns(pl.exclude("y") * 0)
    sample = prepared(pl.concat([blank, noise(), noise()])).uniform_sample
    assert len(set(sample.fold_ids[:600])) == 5
    assert (sample.fold_ids[600:1800] == sample.fold_ids[1800:]).all()


def test_copies_of_one_time_keep_the_split_by_time():
    table = pl.concat([noise().with_columns(day=ROW // 10)] * 2)
    data = prepared(table, time="day", test_size=0.2)
    assert len(data.uniform_sample.targets) == pytest.approx(0.8 * table.height, rel=0.02)
    assert len(set(data.uniform_sample.targets.unit)) == len(data.uniform_sample.targets) / 2


def test_over_sampled_events_are_refused_and_if_allowed_are_kept_together():
    table = pl.concat([noise(), *[noise().filter("y")] * 2]).with_columns(serial=ROW)
    code, message = refusal_of(table)
    assert (code, "67% of the events are copies" in message) == ("duplicate-rows", True)
    model = fit(table, allow=code)
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.08)
    assert codes(model)[code].level == "info"
    weighted = table.with_columns(w=pl.when("y").then(1 / 3).otherwise(1))
    assert folds_of_each(prepared(weighted, sample_weight="w"), table["p"]) == 1
    classifier = rarecast.RareEventClassifier(learner="logistic").fit(table.drop("y"), table["y"])
    assert code in codes(classifier.model_)


@pytest.mark.parametrize("how", ["jittered", "interpolated"])
def test_events_made_from_other_events_are_refused(how):
    random, events = np.random.default_rng(1), noise().filter("y").drop("y").to_numpy()
    start = events[random.integers(len(events), size=300)]
    nearest = np.linalg.norm(start[:, None] - events, axis=2).argsort(axis=1)
    neighbour = events[nearest[np.arange(300), random.integers(1, 6, 300)]]
    made = start + random.normal(0, 0.05, start.shape)
    if how == "interpolated":
        made = start + random.random((300, 1)) * (neighbour - start)
    table = pl.concat([noise(), pl.DataFrame(made, schema=list("pqrst")).with_columns(y=True)])
    code, message = refusal_of(table)
    assert (code, "SMOTE" in message) == ("duplicate-rows", True)


def test_copies_are_refused_across_groups_and_let_pass_within_them():
    table = pl.concat([noise().with_columns(person=ROW)] * 3)
    assert not prepared(table, groups="person").findings
    code, message = refusal_of(table.with_columns(person=ROW % 701), groups="person")
    assert (code, 'another "person"' in message) == ("duplicate-rows", True)


def test_recurring_patients_get_the_figures_of_new_ones():
    model = fit(visits())
    assert estimate(model.report, "roc_auc") == pytest.approx(0.5, abs=0.1)
    assert '"patient"' in codes(model)["duplicate-rows"].message
    assert "patient" not in model.features


@pytest.mark.parametrize(
    ("ignore", "named"),
    [(["patient"], '"height"'), (["patient", "height"], '"age", "town", "ward" tend')],
)
@pytest.mark.parametrize("non_events", [60_000, 600])
def test_fixed_traits_give_a_patient_away(monkeypatch, ignore, named, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    data = prepared(visits(1).drop(ignore))
    assert folds_of_each(data, visits(1)["patient"]) == 1
    assert any(named in finding.message for finding in data.findings)


@pytest.mark.parametrize("ignore", [[], ["patient"]])
def test_patients_whose_label_changes_get_the_figures_of_new_ones(ignore):
    table = visits(patients=800).with_columns(pl.col("y") & (ROW % 2 == 0))
    model = fit(table.drop(ignore))
    assert "duplicate-rows" in codes(model)
    assert estimate(model.report, "roc_auc") < 0.6


@pytest.mark.parametrize("non_events", [60_000, 400])
def test_patients_whose_labels_are_independent_keep_their_split(monkeypatch, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    for seed in range(5):
        table = visits(seed)
        table = table.with_columns(y=np.random.default_rng(seed).random(len(table)) < 0.2)
        assert prepared(table).uniform_sample.targets.group is None


@pytest.mark.parametrize("options", [{}, {"time": "day"}])
@pytest.mark.parametrize("name", ["patient", "file"])
def test_an_ignored_id_still_keeps_its_rows_together(name, options):
    random = np.random.default_rng(3)
    who = np.tile(np.arange(500), 8)
    slow = random.normal(size=(5, 500))[:, who] + random.normal(0, 0.04, (5, len(who)))
    columns = {name: who + 1000, "day": np.arange(len(who)) // 500, "y": (who % 7 == 0)}
    table = pl.DataFrame(dict(zip("abcde", slow, strict=True)) | columns)
    model = fit(table, ignore=[name, "day"], **options)
    assert estimate(model.report, "roc_auc") < 0.62
    assert name not in model.features


def test_messages_that_were_sent_again_with_new_references_are_kept_together():
    random = np.random.default_rng(1)
    words = ["".join(letters) for letters in random.choice(list("aeioustrnk"), (2000, 5))]
    texts, which = [" ".join(random.choice(words, 10)) for _ in range(500)], np.arange(3000) % 500
    notes = [f"{texts[index]}, case A{row}" for row, index in enumerate(which)]
    table = pl.DataFrame({"note": notes, "x": random.random(3000), "y": which % 9 == 0})
    assert estimate(fit(table).report, "roc_auc") < 0.62


def admissions(frailty, seed=0):
    """Return about six stays of each patient, some of whom are frailer for no recorded cause."""
    random = np.random.default_rng(seed)
    who = random.integers(0, 600, 3600)
    born = random.integers(-15_000, 10_000, 600)[who]
    risk = frailty * random.normal(size=600)[who] - born / 10_000
    return noise(3600).with_columns(
        PatientID=random.permutation(90_000)[who],
        birth_date=pl.Series(born, dtype=pl.Int32).cast(pl.Date),
        y=risk + random.logistic(size=3600) > 2.8,
    )


@pytest.mark.parametrize("ignore", [[], ["PatientID"]])
@pytest.mark.parametrize("copies", [0, 500])
def test_patients_who_are_only_frailer_are_known_by_their_id_or_birth(ignore, copies):
    table = pl.concat([admissions(1.5), admissions(1.5).head(copies)])
    data = prepared(table.drop(ignore))
    assert folds_of_each(data, table["PatientID"]) == 1
    assert [column.name for column in data.schema.columns] == [*"pqrst", "birth_date"]


def test_neither_age_nor_a_riskier_shop_is_taken_for_a_patient():
    shops = admissions(1.5).drop("birth_date").rename({"PatientID": "shop"})
    for table in (shops, *(admissions(0, seed) for seed in range(4))):
        assert prepared(table).uniform_sample.targets.group is None


def test_rounded_copies_are_refused():
    table = noise()
    code, message = refusal_of(pl.concat([table, table.with_columns(pl.col(*"pqrst").round(4))]))
    assert (code, "rounded copies" in message) == ("duplicate-rows", True)


def test_retune_refuses_over_sampled_events():
    model, later = rarecast.train(noise(), "y", learner="logistic"), noise(seed=1)
    over_sampled = pl.concat([later, later.filter("y")])
    with pytest.raises(rarecast.DataError, match="over-sampled") as caught:
        model.retune(over_sampled)
    assert caught.value.code == "duplicate-rows"
    model.retune(over_sampled, allow="duplicate-rows")


def test_patients_are_found_despite_stray_labels_and_missing_names():
    table = visits(2).drop("height", "age")
    table = table.with_columns(
        pl.when(ROW % 9 > 0).then("patient"), y=pl.col("y") ^ (ROW % 60 == 1)
    )
    sample = prepared(table).uniform_sample
    by_name = table.with_columns(fold=sample.fold_ids).group_by("patient").n_unique()
    assert by_name.filter(pl.col("fold") > 1)["patient"].to_list() == [None]


def test_with_time_a_recurring_patient_is_a_group_unless_history_learns_their_labels():
    table = visits(3).with_columns(day=ROW // 10)
    assert folds_of_each(prepared(table, time="day", test_size=0.2), table["patient"]) == 1
    table = table.with_columns(shop=ROW % 40)
    for entity in ("shop", "patient"):
        data = prepared(table, time="day", entities=entity, test_size=0.2)
        assert folds_of_each(data, table["patient"]) == 1
    assert refusal_of(table, time="day", entities="patient", label_delay=0)[0] == "leakage"


def test_a_backtest_is_refused_only_if_patients_return_in_later_periods():
    options = {"time": "day", "every": 50, "periods": 1, "learner": "logistic"}
    with pytest.raises(rarecast.DataError, match="remembering") as caught:
        rarecast.backtest(visits().with_columns(day=ROW // 10), "y", **options)
    assert caught.value.code == "duplicate-rows"
    rarecast.backtest(visits().sort("patient").with_columns(day=ROW // 10), "y", **options)


def test_groups_are_validated_forward_where_most_events_share_the_first_time():
    table = noise().with_columns(year=(ROW % 10 > 6).cast(pl.Int32), branch=ROW % 41)
    assert prepared(table, time="year", groups="branch").split.forward


def test_a_recurring_id_that_was_stated_as_a_category_is_refused():
    types = {"patient": "category"}
    code, message = refusal_of(visits(), types=types)
    assert (code, '"patient" recurs' in message, "groups" in message) == ("leakage", True, True)
    assert "patient" in fit(visits(), types=types, allow=code).features


def sound_tables(seed):
    random = np.random.default_rng(seed)
    a, b, shop = random.integers([[20], [20], [400]], size=(3, 4000))
    amount, stray = random.lognormal(4, 1, 4000).round(), random.random(4000) < 0.02
    yield "noise", noise(1000, seed)
    yield "few categories", claims(3000, seed)[0].select("region", "y", pl.col("a") > 0)
    yield "rounded", claims(3000, seed)[0].with_columns(pl.col("a", "b", "noise").round(1) * 2 // 1)
    yield "a rule", pl.DataFrame({"a": a, "b": b, "y": (a + b) % 20 < 2})
    yield "a limit", pl.DataFrame({"amount": amount, "y": (amount > 450) | stray})
    risk = random.beta(0.4, 3, 400)[shop]
    shops = pl.DataFrame({"shop": shop.astype(str), "x": amount, "y": random.random(4000) < risk})
    yield "shops", shops.with_columns(pl.format("s{}", "shop"))


@pytest.mark.parametrize("non_events", [60_000, 400])
def test_rows_that_are_equal_by_chance_keep_their_split(monkeypatch, non_events):
    set_limits(monkeypatch, profiled_non_events=non_events)
    for name, table in (pair for seed in range(3) for pair in sound_tables(seed)):
        assert prepared(table).uniform_sample.targets.group is None, name


def with_blanks(table, seed):
    cells = np.array(table.drop("y").to_numpy())
    cells[np.random.default_rng(seed).random(cells.shape) < 0.12] = np.nan
    return pl.DataFrame(cells, schema=table.columns[:-1], nan_to_null=True).hstack(table[["y"]])


def test_copies_that_lack_different_cells_stay_together():
    table = pl.concat([noise(1000, 1).drop("y").rename(str.upper), noise(1000)], how="horizontal")
    data = prepared(pl.concat([with_blanks(table, seed) for seed in range(3)]))
    fold_ids = data.uniform_sample.fold_ids.reshape(3, 1000)
    assert (fold_ids == fold_ids[0]).all(axis=0).mean() > 0.97


def forwarded_messages():
    random = np.random.default_rng(0)
    words = ["".join(letters) for letters in random.choice([*"abcdeghiklmo"], (2000, 5))]
    notes = [" ".join(row) for row in random.choice(words, (600, 14))]
    texts = [
        f"{start}{note}{end}" for start, end in [("", ""), ("Fwd: ", " thanks")] for note in notes
    ]
    return pl.DataFrame({"note": texts, "y": np.tile(random.random(600) < 0.15, 2)})


def test_forwarded_messages_teach_nothing_of_random_labels():
    assert estimate(fit(forwarded_messages()).report, "roc_auc") < 0.62


def test_a_campaign_of_like_events_is_not_taken_for_copies():
    table = pl.concat([noise(1000, 1).drop("y").rename(str.upper), noise(1000)], how="horizontal")
    campaigns = [with_blanks(table.filter("y")[:8], seed) for seed in range(2)]
    assert prepared(pl.concat([table, *campaigns])).table.reader.key.linked is None


@pytest.mark.parametrize("busy_events", [3, 4])
def test_a_few_customers_with_many_rows_stay_together(busy_events):
    random = np.random.default_rng(0)
    who = np.append(np.arange(2000), np.repeat(np.arange(30), 50))
    event = np.append(np.arange(30) < busy_events, random.random(1970) < 0.15)
    traits = {"pay": random.normal(size=2000)[who], "age": random.integers(20, 70, 2000)[who]}
    table = pl.DataFrame({**traits, "basket": random.normal(size=len(who)), "y": event[who]})
    assert folds_of_each(prepared(table), pl.Series(who)) == 1


def coarse_noise():
    random = np.random.default_rng(0)
    table = pl.DataFrame(random.integers(0, 12, (1000, 8)).astype(float))
    return table.with_columns(y=random.random(1000) < 0.15)


def test_copies_in_a_coarse_table_that_differ_only_in_blanks_teach_nothing():
    copies = pl.concat([with_blanks(coarse_noise(), seed) for seed in range(3)])
    assert estimate(fit(copies).report, "roc_auc") < 0.62


def test_near_copies_in_different_groups_are_refused():
    table = forwarded_messages().with_columns(desk=ROW % 41)
    assert refusal_of(table, groups="desk")[0] == "duplicate-rows"
    assert prepared(table.with_columns(desk=ROW % 40), groups="desk").rows == 1200


@pytest.mark.parametrize(
    ("share", "options"), [(1, {}), (0.8, {}), (1, {"groups": "desk"}), (1, {"ignore": "desk"})]
)
@pytest.mark.parametrize("has_ids", [False, True])
def test_non_events_that_a_join_has_doubled_are_refused(share, options, has_ids):
    table = claims(3000)[0].with_columns(desk=ROW % 41)
    doubled = pl.concat([table, table[: int(share * 3000)].filter(~pl.col("y"))])
    code, message = refusal_of(doubled.with_columns(row_id=ROW) if has_ids else doubled, **options)
    assert (code, "are copies of another" in message) == ("duplicate-rows", True)


@pytest.mark.parametrize(("least", "most"), [(7, 7), (15, 15), (5, 12)])
def test_non_events_that_a_join_has_repeated_many_times_are_refused(least, most):
    table = noise(1000)
    counts = np.where(table["y"], 1, np.random.default_rng(0).integers(least, most + 1, 1000))
    code, message = refusal_of(table[np.repeat(np.arange(1000), counts)])
    assert (code, "are copies of another" in message) == ("duplicate-rows", True)


def test_retune_refuses_doubled_non_events():
    table = claims(3000)[0]
    model = rarecast.train(claims(3000, 1)[0], "y", learner="logistic")
    with pytest.raises(rarecast.DataError, match="are copies of another"):
        model.retune(pl.concat([table, table.filter(~pl.col("y"))]))
