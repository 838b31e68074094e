"""Every command that a page offers gives what the page shows."""

import json
import shlex

import numpy as np
import polars as pl
import pytest

import rarecast
from benchmarks.verdicts import World
from tests.seams import main

pytestmark = pytest.mark.usefixtures("few_resamples")
CELLS = ("tp", "fp", "fn", "tn")
READING = ["--missing", "96", "--separator", ";"]


@pytest.fixture(params=[[], ["--time", "day"]], ids=["at random", "in time"])
def recipe(request, tmp_path, monkeypatch):
    """Write the tables, whose latest rows have twice the odds, and return the flags to train."""
    monkeypatch.chdir(tmp_path)
    world, random = World(1.6, -3.5), np.random.default_rng(0)
    for name, days, share in [("past.csv", (0, 400), 0.25), ("later.csv", (400, 500), 1)]:
        table = world.span(random, 600, days, "odds up", share)
        table = table.with_columns(w=1 + (pl.col("d") > 0)) if name == "later.csv" else table
        table.with_columns(b=pl.when(pl.col("e") > 1).then(96).otherwise("b")).write_csv(
            name, separator=";"
        )
    timing = request.param or ["--ignore", "day"]
    return ["--target", "y", "--learner", "logistic", "--monotone", "a=1", *timing, *READING]


@pytest.fixture
def run(capsys):
    def counts_of(*arguments):
        capsys.readouterr()
        assert main([*arguments, "--json"]) == 0
        metrics = json.loads(capsys.readouterr().out)["metrics"]
        found = {each["metric"]: each["estimate"] for each in metrics}
        return [found[cell] for cell in CELLS]

    return counts_of


@pytest.fixture
def stops(browser, tmp_path):
    """Yield the counts and the commands at some places of the slider on page.html."""

    def visit(model=None):
        page = browser.new_page()
        page.goto((tmp_path / "page.html").as_uri())
        if model:
            page.select_option("#model", model)
        last = int(page.get_attribute("#threshold", "max"))
        for stop in (last // 8, last // 2 + 1, last - 12):
            page.fill("#threshold", str(stop))
            shown = (page.inner_text(f'[data-show="{cell}"]') for cell in CELLS)
            commands = page.locator(".offer:visible code").all_inner_texts()
            yield [float(n.replace(",", "")) for n in shown], [shlex.split(c)[1:] for c in commands]
        page.close()

    return visit


def alerts(path, rows):
    return rarecast.load(path).predict(rows).sum()


def test_the_page_of_a_training(recipe, run, stops):
    run("train", "past.csv", *recipe, "--test-size=0.2", "-o", "m", "--report", "page.html")
    past = rarecast.read_table("past.csv", missing="96")
    for counts, [retuning] in stops():
        assert run(*retuning) == counts
        if "--time" in recipe:  # the saved model itself flags as many of the test rows
            flagged = alerts("NEW", past.tail(int(sum(counts))))
            assert flagged == pytest.approx(counts[0] + counts[1], rel=0.02)


def test_the_page_of_a_training_without_test_rows(recipe, run, stops):
    run("train", "past.csv", *recipe, "--test-size=0", "-o", "m", "--report", "page.html")
    for counts, [retuning] in stops():
        assert run(*retuning) == pytest.approx(counts, abs=0.51)


def test_the_page_of_a_retuning(recipe, run, stops):
    run("train", "past.csv", *recipe, "-o", "m")
    run("retune", "m", "later.csv", *READING, "-o", "tuned", "--report", "page.html")
    later = rarecast.read_table("later.csv", missing="96")
    for counts, [retuning] in stops():
        assert run(*retuning) == counts
        assert alerts("NEW", later) == counts[0] + counts[1]


@pytest.mark.parametrize("models", [["m"], ["m", "other one"]])
def test_the_page_of_an_evaluation(recipe, run, stops, models):
    for name, more in zip(models, [[], ["--ignore", "c"]], strict=False):
        run("train", "past.csv", *recipe, *more, "-o", name)
    given = [f"--model={name}" for name in models]
    run("evaluate", "later.csv", *given, *READING, "--sample-weight=w", "--report", "page.html")
    for counts, (retuning, judging) in stops(models[-1] if len(models) > 1 else None):
        assert retuning[1] == models[-1]
        run(*retuning)
        assert run(*judging) == counts


@pytest.mark.parametrize("test", [[], ["--test", "later.csv"]])
def test_the_page_of_a_comparison(recipe, run, stops, test):
    run("compare", "past.csv", *recipe, *test, "--report", "page.html")
    for counts, [training] in stops():
        of_training = run(*training)
        assert (
            run("evaluate", test[1], "--model=NEW", *READING) if test else of_training
        ) == counts
