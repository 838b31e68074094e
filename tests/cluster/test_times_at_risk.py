"""Exposures and durations on a real scheduler and worker processes, on loopback."""

from polars.testing import assert_frame_equal

import rarecast
from tests.cluster.test_cluster import two_workers
from tests.synthetic import in_parts
from tests.times_at_risk import FOLLOW_UP, claims, machines

QUICK = {"learner": "lightgbm", "learner_params": {"num_iterations": 10}}


def test_two_workers_give_the_local_rates_and_risks(tmp_path):
    problems = [
        (claims(12_000, power=0.6)[0], "claims", {"exposure": "years"}, "counts_by_exposure"),
        (machines(12_000)[0], "status", FOLLOW_UP, "incidence"),
    ]
    with two_workers() as client:
        for table, target, options, curve in problems:
            folder = in_parts(table, tmp_path / target, 3)
            local = rarecast.train(folder, target, n_jobs=1, **QUICK, **options)
            model = rarecast.train(folder, target, client=client, **QUICK, **options)
            for found, wanted in (
                (model.predict_table(table), local.predict_table(table)),
                (model.report.metrics, local.report.metrics),
                (model.report.curve(curve), local.report.curve(curve)),
            ):
                assert_frame_equal(found, wanted, rel_tol=0, abs_tol=1e-9)
