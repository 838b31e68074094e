"""A policy that is added as docs/architecture.md says decides alike in every command."""

from dataclasses import dataclass

import polars as pl
import pytest

import rarecast
from rarecast._core.column import Column
from rarecast._policies import registry
from rarecast._policies.policy import Decided, Policy
from rarecast._thresholds import rules
from tests.seams import scorer_of
from tests.synthetic import claims, estimate, in_parts

pytestmark = [
    pytest.mark.filterwarnings("ignore::rarecast.DataWarning"),
    pytest.mark.usefixtures("few_resamples", "one_thread", "rough_charts"),
]
OPTIONS = {"threshold": "if_open=0.1", "time": "week", "learner": "logistic", "ignore": "open"}


@dataclass(frozen=True)
class IfOpen(Policy):
    """Flags the risky rows of open accounts."""

    source: Column

    @classmethod
    def of(cls, rule, setting):
        return cls(rule, setting.find(Column("open", "number")))

    @property
    def columns(self):
        return [self.source]

    def decide(self, decision, frame, probability, unscored):
        return Decided((probability >= self.rule.value) & (frame["open"].to_numpy() == 1))


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    parse, rule = rules._from_parts, rules.Rule("if_open", 0.1, columns=("open",))
    monkeypatch.setattr(rules, "_KEYS", (*rules._KEYS, "if_open"))
    monkeypatch.setattr(rules, "_from_parts", lambda p: rule if "if_open" in p else parse(p))
    monkeypatch.setattr(registry, "Policy", IfOpen)


def weeks(seed, first):
    row = pl.int_range(3000)
    return claims(3000, seed)[0].with_columns(week=first + row // 500, open=row % 2)


def test_every_command_counts_the_policys_own_decisions(tmp_path):
    rarecast.train(weeks(0, 0), "y", **OPTIONS).save(tmp_path / "model")
    model, later = rarecast.load(tmp_path / "model"), weeks(1, 6)
    risky = model.predict_proba(later)[:, 1] >= 0.1
    flagged = risky & (later["open"] == 1).to_numpy()
    caught = (flagged & later["y"].to_numpy()).sum()
    assert 0 < flagged.sum() < risky.sum()
    assert model.predict(later).tolist() == flagged.tolist()
    assert model.predict_table(later)["prediction"].to_list() == flagged.tolist()
    served = scorer_of(model).score(later[:300].to_dicts(), 0, None)
    assert [answer.prediction for answer in served] == flagged[:300].tolist()

    evaluated = model.evaluate(in_parts(later, tmp_path / "parts", 3), by="region")
    for report in (evaluated, model.monitor(later, every=2)):
        assert (estimate(report, "tp"), estimate(report, "fp")) == (caught, flagged.sum() - caught)
        report.save(tmp_path / "report.html")
    assert "When its rule says so: if_open=0.1" in str(evaluated)


def test_no_report_of_training_flags_a_closed_account():
    table = weeks(0, 0).with_columns(open=0)
    model, backtest = (
        rarecast.train(table, "y", **OPTIONS),
        rarecast.backtest(table, "y", every=2, **OPTIONS),
    )
    retuned = model.retune(weeks(1, 6).with_columns(open=0))
    for report in (model.report, backtest, retuned.report):
        assert (estimate(report, "tp"), estimate(report, "fp")) == (0, 0)
