"""A real scheduler and worker processes, on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest import mock

import dask
import numpy as np
import polars as pl
import pytest
from distributed import Client, LocalCluster, SchedulerPlugin
from distributed.utils import get_mp_context
from polars.testing import assert_frame_equal

import rarecast
from rarecast._cluster import connect, local_settings
from tests.synthetic import claims, in_parts

# Enough non-events that the data profile and the bags are both samples.
TABLE = claims(80_000, intercept=-5)[0].with_row_index("row")
OPTIONS = {"ignore": "row", "learner_params": {"num_iterations": 20}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return in_parts(TABLE, tmp_path_factory.mktemp("cluster") / "parts", 6)


@pytest.fixture(scope="module")
def local(folder):
    return rarecast.train(folder, "y", **OPTIONS)


def workers_started_by(method):
    return dask.config.set({"distributed.worker.multiprocessing-method": method})


@contextmanager
def two_workers():
    """Fork the workers from a process that has imported the slow libraries, but not rarecast.

    The tests of `connect` and of --workers start theirs from nothing.
    """
    with workers_started_by("forkserver"):
        get_mp_context().set_forkserver_preload(["distributed", "lightgbm", "numba", "pytest"])
        with (
            mock.patch.dict(os.environ),
            LocalCluster(**local_settings(2)) as cluster,
            Client(cluster, set_as_default=False) as client,
        ):
            yield client


@pytest.fixture(scope="module")
def client():
    with two_workers() as client:
        yield client


def assert_same(model, local):
    assert np.abs(model.predict_proba(TABLE) - local.predict_proba(TABLE)).max() <= 1e-9
    assert_frame_equal(model.report.metrics, local.report.metrics, rel_tol=0, abs_tol=1e-9)


def run(*arguments):
    command = [sys.executable, "-m", "rarecast", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False)


class KillOnce(SchedulerPlugin):
    """Kills the worker that is handed the nth task."""

    name = "kill-once"

    def __init__(self, pids, nth):
        self.pids, self.left = pids, nth

    def start(self, scheduler):
        self.scheduler = scheduler

    def transition(self, key, start, finish, *args, **kwargs):
        if finish == "processing":
            self.left -= 1
            if self.left == 0:
                os.kill(self.pids[self.scheduler.tasks[key].processing_on.address], signal.SIGKILL)


def test_two_workers_give_the_local_model(client, folder, local):
    assert_same(rarecast.train(folder, "y", client=client, **OPTIONS), local)


@pytest.mark.parametrize("nth", [18, 40])
def test_a_worker_killed_midway_changes_nothing(folder, local, nth):
    # A cluster of its own, because Dask does not always replace a killed worker.
    with two_workers() as client:
        before = client.run(os.getpid)
        client.register_plugin(KillOnce(before, nth))
        assert_same(rarecast.train(folder, "y", client=client, **OPTIONS), local)
        assert len(set(before.values()) - set(client.run(os.getpid).values())) == 1


def test_scoring_writes_a_part_for_each_part_and_a_rerun_finishes_it(
    client, folder, local, tmp_path
):
    out = tmp_path / "scored"
    local.predict_file(folder, out, keep=["row"], client=client)
    parts = sorted(out.glob("*.parquet"))
    untouched = parts[0].stat().st_mtime_ns
    parts[3].unlink()
    local.predict_file(folder, out, keep=["row"], client=client)
    assert (len(parts), parts[0].stat().st_mtime_ns) == (6, untouched)
    assert_frame_equal(pl.read_parquet(parts), local.predict_table(TABLE, keep=["row"]))


def test_the_command_line_joins_a_scheduler(client, folder, local, tmp_path):
    local.save(tmp_path / "model")
    command = ("evaluate", folder, "--target", "y", "--model", tmp_path / "model", "--json")
    command += ("--allow", "seen-rows")
    on_cluster = run(*command, "--scheduler", client.scheduler.address)
    assert on_cluster.returncode == 0, on_cluster.stderr
    assert on_cluster.stdout == run(*command).stdout


def test_evaluate_reports_findings_from_workers(client, local, tmp_path):
    local.save(tmp_path / "model")
    lines = claims(3000, seed=1, intercept=-5)[0].write_csv().splitlines()
    lines.append("(3000 rows)")
    (tmp_path / "new.csv").write_text("\n".join(lines))
    flags = ("--scheduler", client.scheduler.address, "--n-jobs", "3", "--json")
    done = run("evaluate", tmp_path / "new.csv", "--model", tmp_path / "model", *flags)
    assert done.stdout.count("new.csv, line 3002: ") == 1
    assert '"rows-skipped"' in done.stdout
    assert "n_jobs (--n-jobs) is ignored" in done.stderr


def test_sigterm_stops_the_local_workers_and_leaves_no_file(local, tmp_path):
    import psutil

    local.save(tmp_path / "model")
    pl.concat([TABLE] * 4).write_parquet(tmp_path / "long.parquet")
    (scratch := tmp_path / "scratch").mkdir()
    line = "predict model long.parquet -o out.csv --reasons 3 --workers 1"
    with subprocess.Popen(
        [sys.executable, "-m", "rarecast", *line.split()],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
    ) as process:
        while not list(tmp_path.glob("out.csv/.part-*.tmp")):
            assert process.poll() is None
            time.sleep(0.01)
        workers = psutil.Process(process.pid).children()
        process.terminate()
        assert (process.stderr.read(), process.wait()) == (b"", -signal.SIGTERM)
    alive = psutil.wait_procs(workers, timeout=5)[1]
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert [*scratch.iterdir(), *tmp_path.glob("out.csv/*.tmp")] == []


def test_a_bad_part_is_named(client, tmp_path):
    for part in range(3):
        (tmp_path / f"part-{part}.csv").write_text(
            "x,y\n" + "1.5,0\n2.5,1\n" * 50 + "1,0,7\n" * (part == 2)
        )
    with pytest.raises(rarecast.DataError, match=r"part-2\.csv, line 102"):
        rarecast.train(tmp_path, "y", client=client)


def test_a_worker_with_another_version_is_refused(client, folder):
    def set_version(version):
        import rarecast

        rarecast.__version__ = version

    [worker, _] = client.nthreads()
    client.run(set_version, "0.0.1", workers=[worker])
    try:
        with pytest.raises(ConnectionError, match=f"{worker} has rarecast 0.0.1"):
            rarecast.train(folder, "y", client=client)
    finally:
        client.run(set_version, rarecast.__version__)


def test_one_local_worker_gives_the_same_model_and_listens_on_loopback_only(folder, local):
    import psutil

    with workers_started_by("spawn"), mock.patch.dict(os.environ), connect(None, 1) as client:
        processes = [psutil.Process(pid) for pid in (os.getpid(), *client.run(os.getpid).values())]
        sockets = [each for process in processes for each in process.net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        assert_same(rarecast.train(folder, "y", client=client, **OPTIONS), local)


def test_an_unreachable_scheduler_is_explained(monkeypatch):
    monkeypatch.setattr("rarecast._cluster._CONNECT_SECONDS", 0.5)
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match="No Dask scheduler answers"),
            connect(address, None),
        ):
            pass


def test_a_missing_extra_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(ImportError, match=r"\[dask\]"), connect(None, 2):
        pass


def test_monitoring_and_challengers_give_the_local_report(client, local, tmp_path):
    table = claims(20_000, seed=1, intercept=-5)[0].with_columns(week=pl.int_range(20_000) // 4000)
    table = table.with_columns(pl.col("a") * pl.when(pl.col("week") > 2).then(100).otherwise(1))
    folder = in_parts(table, tmp_path / "parts", 3)
    found = local.monitor(folder, time="week", client=client).to_dict()
    assert found == local.monitor(folder, time="week").to_dict()
    assert (found["changes"][0]["period"], found["changes"][0]["column"]) == (3, "a")
    other = local.retune(threshold=0.02)
    options = {"against": other, "allow": "out-of-range"}
    assert repr(local.evaluate(folder, client=client, **options)) == repr(
        local.evaluate(folder, **options)
    )
