import json

import pytest

import rarecast
from tests.synthetic import codes, estimate

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")


@pytest.mark.parametrize("index", range(13))
def test_every_real_table_trains_saves_and_scores(shared, tmp_path, index):
    entry = json.loads((shared / "tables" / "index.json").read_text())[index]
    path = shared / "tables" / entry["file"]
    brief = {"num_iterations": 15, "learning_rate": 0.3}
    model = rarecast.train(path, entry["target"], ignore=entry["drop"], learner_params=brief)
    model.save(tmp_path / "model")
    probability = rarecast.load(tmp_path / "model").predict_proba(path)[:, 1]
    assert model.classes[1] == entry["positive_label"]
    assert len(probability) == entry["rows"]
    assert probability.sum() == pytest.approx(entry["positives"], rel=0.08)
    assert estimate(model.report, "roc_auc") > 0.55
    assert "leakage" not in codes(model)


def test_bank_marketing_as_its_publisher_saved_it(shared):
    path = shared / "tables" / "bank_marketing.original.csv"
    model = rarecast.train(path, "y", ignore="duration")
    assert estimate(model.report, "roc_auc") > 0.78
    assert model.predict_proba(path)[:, 1].sum() == pytest.approx(5289, rel=0.03)


def test_the_claim_cost_is_a_leak_and_no_cost_to_decide_by(shared):
    path, options = shared / "tables" / "car_claims.csv.gz", {"ignore": "numclaims"}
    assert (
        "claimcst0"
        in codes(rarecast.train(path, "clm", learner="logistic", **options))["leakage"].message
    )
    with pytest.raises(rarecast.DataError, match="claimcst0"):
        rarecast.train(path, "clm", threshold="cost_fp=5,cost_fn=claimcst0", **options)
