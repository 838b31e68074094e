"""History on a real Dask cluster, on loopback."""

import numpy as np
import polars as pl
import pytest

import rarecast
from rarecast._cluster import connect
from tests.seams import set_limits
from tests.synthetic import in_parts


@pytest.mark.filterwarnings("ignore::rarecast.DataWarning")
def test_a_cluster_gives_the_same_scores_and_notices_a_new_history(
    model, earlier, later, options, tmp_path, monkeypatch
):
    expected = model.predict_proba(later, history=earlier)[:, 1]
    old, new = in_parts(earlier, tmp_path / "old", 3), in_parts(later, tmp_path / "new", 2)
    set_limits(monkeypatch, history_task_rows=5000)
    with connect(None, 2) as client:
        trained = rarecast.train(old, "fraud", **options | {"test_size": 0}, client=client)
        trained.predict_file(new, tmp_path / "out", history=old, client=client)
        with pytest.raises(ValueError, match="did not come from this"):
            trained.predict_file(new, tmp_path / "out", history=earlier[:-500], client=client)
    found = pl.read_parquet(tmp_path / "out" / "part-*")["probability"]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
