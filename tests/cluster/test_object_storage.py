"""Tables, scores and models at s3:// addresses, on a real server on loopback."""

import gzip
import os
import pickle
import socket
import sys
import traceback
import zipfile
from datetime import datetime
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import psutil
import pyarrow as pa
import pytest
from distributed import Client, LocalCluster
from obstore.store import from_url
from polars.testing import assert_frame_equal

import rarecast
from rarecast import DataError, ModelFileError, UsageError
from rarecast._cli.transactions import synthetic_payments
from rarecast._cluster import local_settings
from rarecast._core.cloud import stores
from rarecast._tables.writing import write_table
from tests.cluster.s3_server import KEY, PROGRAM, READER_KEY, SECRET, s3_server
from tests.seams import main
from tests.synthetic import claims

pytestmark = [
    pytest.mark.skipif(not PROGRAM, reason="SeaweedFS's weed is absent; .ci/run installs it"),
    pytest.mark.usefixtures("few_resamples", "one_thread"),
]

TABLE = claims(3000, intercept=-2.5)[0].with_row_index("row")
OPTIONS = {"ignore": "row", "learner": "lightgbm", "learner_params": {"num_iterations": 10}}
SMALL = pl.DataFrame({"x": [1.5, 2.5], "name": ["a", "é"]})


@pytest.fixture(scope="module", autouse=True)
def server(tmp_path_factory):
    """Point this process, and those that it starts, at the server and at nothing else."""
    with s3_server(tmp_path_factory.mktemp("s3"), "lake") as (process, settings):
        kept = {k: v for k, v in os.environ.items() if not k.startswith("AWS_")}
        kept = {k: v for k, v in kept.items() if not k.upper().endswith("_PROXY")}
        with mock.patch.dict(os.environ, kept | settings, clear=True):
            yield process


@pytest.fixture(autouse=True)
def _no_local_folder_for_an_address(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    assert not list(tmp_path.glob("*:"))


@pytest.fixture(scope="module")
def store(server):
    return from_url("s3://lake")


def upload(store, folder, prefix):
    for path in filter(Path.is_file, folder.rglob("*")):
        store.put(f"{prefix}/{path.relative_to(folder).as_posix()}", path.read_bytes())
    return f"s3://lake/{prefix}"


def tags(store, prefix):
    return {Path(each["path"]).name: each["e_tag"] for each in store.list(prefix).collect()}


def content(store, key):
    return bytes(store.get(key).bytes())


@pytest.fixture(scope="module")
def folder(tmp_path_factory, store):
    """Return a local folder, whose copy is s3://lake/parts."""
    folder = tmp_path_factory.mktemp("local") / "parts"
    for number, part in zip((2, 10, 11), TABLE.iter_slices(1000), strict=True):
        (inner := folder / f"week={number}" / "shop=a%2Fb é").mkdir(parents=True)
        part.write_parquet(inner / "part-0.parquet", row_group_size=400)
    (folder / "_SUCCESS").touch()
    upload(store, folder, "parts")
    store.put("parts-old/other.csv", b"a,b\n1,2\n")
    return folder


@pytest.fixture(scope="module")
def model(folder, few_resamples, one_thread):
    return rarecast.train(folder, "y", **OPTIONS)


def test_the_server_listens_on_loopback_only(server):
    sockets = psutil.Process(server.pid).net_connections()
    assert {each.laddr.ip for each in sockets} == {"127.0.0.1"}
    assert {each.raddr.ip for each in sockets if each.raddr} <= {"127.0.0.1"}


def test_a_prefix_is_read_as_its_folder(folder):
    expected = rarecast.read_table(folder)
    assert expected["shop"].unique().to_list() == ["a/b é"]
    weeks = [f"s3://lake/parts/week={week}" for week in (2, 10, 11)]
    for given in ("s3://lake/parts", "s3a://lake/parts/", Path("s3://lake/parts")):
        assert_frame_equal(rarecast.read_table(given), expected)
    local_weeks = [folder / Path(week).name for week in weeks]
    assert_frame_equal(rarecast.read_table(weeks), rarecast.read_table(local_weeks))
    with pytest.raises(DataError, match="2 times"):
        rarecast.read_table([weeks[0], "s3://lake/parts"])


def test_each_format_is_read_as_its_file(store, tmp_path):
    text = SMALL.write_csv().encode()
    (parts := tmp_path / "csv").mkdir()
    (parts / "part-1.csv").write_bytes(text)
    (parts / "part-2.csv.gz").write_bytes(gzip.compress(text))
    (parts / "part-10.csv.zst").write_bytes(pa.compress(text, "zstd", asbytes=True))
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", text)
    SMALL.write_ipc("t.arrow")
    SMALL.write_ndjson("t.jsonl")
    SMALL.write_excel("t.xlsx")
    pytest.importorskip("pyreadstat").write_dta(SMALL.to_pandas(), "t.dta")
    address = upload(store, tmp_path, "formats")
    for name in ("csv", "csv/part-2.csv.gz", "t.zip", "t.arrow", "t.jsonl", "t.xlsx", "t.dta"):
        assert_frame_equal(rarecast.read_table(f"{address}/{name}"), rarecast.read_table(name))


@pytest.mark.parametrize("name", ["long.parquet", "long.csv.gz"])
def test_an_object_of_many_requests_is_written_and_read(name):
    rows = 1_200_000 if name.endswith("parquet") else 50_000  # over one piece of an upload
    long = pl.DataFrame({"x": np.random.default_rng(0).random(rows)})
    write_table(long.iter_slices(100_000), f"s3://lake/{name}")
    assert_frame_equal(rarecast.read_table(f"s3://lake/{name}"), long, check_exact=True)


def test_a_model_from_the_store_is_the_local_one(model, folder, store):
    remote = rarecast.train("s3://lake/parts", "y", **OPTIONS)
    expected = model.predict_proba(folder)
    np.testing.assert_array_equal(remote.predict_proba("s3://lake/parts"), expected)
    assert_frame_equal(remote.report.metrics, model.report.metrics, check_exact=True)
    remote.save("s3://lake/kept/model.rarecast")
    remote.report.save("s3://lake/kept/report.json")
    loaded = rarecast.load("s3://lake/kept/model.rarecast")
    np.testing.assert_array_equal(loaded.predict_proba(folder), expected)
    table = rarecast.scan_table("s3://lake/parts")
    for kept in (pickle.dumps(table), content(store, "kept/report.json")):
        assert KEY.encode() not in kept
        assert SECRET.encode() not in kept
    with pytest.raises(ModelFileError, match="no such object"):
        rarecast.load("s3://lake/kept/absent.rarecast")


def test_a_history_is_read_from_the_store():
    payments = synthetic_payments(150, 40, start=datetime(2025, 3, 1), seed=1)
    earlier, later = payments[:-500], payments[-500:]
    options = {"time": "timestamp", "entities": ["card", "terminal"], "label_delay": "3d"}
    model = rarecast.train(earlier, "fraud", **OPTIONS | options | {"ignore": ()})
    write_table([earlier], address := "s3://lake/history.parquet")
    np.testing.assert_array_equal(
        model.predict_proba(later, history=address), model.predict_proba(later, history=earlier)
    )
    with pytest.raises(UsageError, match="would overwrite an input"):
        model.predict_file(later, address, history=address)


def test_the_command_line_takes_addresses(model, folder, store, capsys):
    model.save("model.rarecast")
    for data, out in (("s3://lake/parts", "s3://lake/cli.csv"), (str(folder), "cli.csv")):
        assert main(["predict", "model.rarecast", data, "--keep", "week", "-o", out]) == 0
    assert content(store, "cli.csv") == Path("cli.csv").read_bytes()
    assert main(["demo", "--out", "s3://lake/demo"]) == 2
    assert "needs a local folder" in capsys.readouterr().err


def test_a_failure_leaves_the_earlier_object(store):
    def frames():
        yield SMALL
        raise DataError("refused")

    store.put("whole.csv", b"earlier")
    with pytest.raises(DataError, match="refused"):
        write_table(frames(), "s3://lake/whole.csv")
    assert content(store, "whole.csv") == b"earlier"


@pytest.mark.parametrize(
    ("out", "problem"),
    [
        ("s3a://lake/parts/week=2/shop=a%2Fb é/part-0.parquet", "would overwrite an input"),
        ("s3://lake/parts", "it is a folder"),
        ("s3://lake/new/", "it is a folder"),
        ("s3://absent/scores.csv", "no such bucket"),
        ("ftp://127.0.0.1/scores.csv", "ftp:// cannot be used"),
    ],
)
def test_a_bad_output_is_refused(model, out, problem):
    with pytest.raises(UsageError, match=problem):
        model.predict_file("s3://lake/parts", out)


def test_workers_read_and_write_the_store(model, folder, store):
    def score(out="s3://lake/scored", **options):
        model.predict_file("s3://lake/parts", out, client=client, **{"keep": "row"} | options)

    with (
        mock.patch.dict(os.environ),
        LocalCluster(**local_settings(1)) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        for name in ("AWS_ENDPOINT_URL", "AWS_EC2_METADATA_DISABLED", "AWS_METADATA_ENDPOINT"):
            assert set(client.run(os.getenv, name).values()) == {os.environ[name]}
        score()
        expected = model.predict_table(folder, keep="row")
        parts = sorted(name for name in tags(store, "scored") if name.startswith("part-"))
        frames = [pl.read_parquet(content(store, f"scored/{name}")) for name in parts]
        assert_frame_equal(pl.concat(frames), expected)

        # A rerun writes what is absent, and only that.
        store.put(f"scored/{parts[0]}", b"untouched")
        before = tags(store, "scored")
        store.delete([f"scored/{parts[1]}", "scored/_SUCCESS"])
        score()
        assert (len(parts), tags(store, "scored")) == (3, before)

        for out, options, problem in [
            ("s3://lake/scored", {"keep": "week"}, "did not come from this model"),
            ("s3://lake/parts/scored", {}, "inside the input"),
            ("s3://lake/parts-old/other.csv", {}, "the output is a folder"),
            ("s3://absent/scored", {}, "no such bucket"),
        ]:
            with pytest.raises(UsageError, match=problem):
                score(out, **options)

        # A part of the input that was replaced makes its scores out of date.
        score(out="s3://lake/again.csv")
        key = "parts/week=2/shop=a%2Fb é/part-0.parquet"
        original = content(store, key)
        store.put(key, original.replace(b"Polars", b"polars"))
        with pytest.raises(UsageError, match="did not come from this model"):
            score(out="s3://lake/again.csv")
        store.put(key, original)

        # The worker has its own credentials, and is sent none.
        client.run(lambda: os.environ.update(AWS_SECRET_ACCESS_KEY="wrong"))
        with pytest.raises(DataError, match="refused the credentials"):
            rarecast.train("s3://lake/parts", "y", client=client, **OPTIONS)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_object_that_changes_is_refused(suffix):
    write_table([SMALL], address := f"s3://lake/changing.{suffix}")
    table = rarecast.scan_table(address)
    write_table([SMALL.reverse()], address)
    with pytest.raises(DataError, match=f"{address}: it has changed since it was opened"):
        rarecast.read_table(table)


@pytest.mark.parametrize(
    ("lake", "marker"),
    [("Delta", "_delta_log/0.json"), ("Iceberg", "metadata/v1.metadata.json")],
)
def test_a_lake_table_is_refused(lake, marker, store):
    store.put(f"lakes/{lake}/{marker}", b"{}")
    write_table([SMALL], f"s3://lake/lakes/{lake}/day=1/part-0.parquet")
    for inner in ("", "/day=1"):
        with pytest.raises(DataError, match=f"{lake} table.*deleted rows. Export"):
            rarecast.read_table(f"s3://lake/lakes/{lake}{inner}")


def failure(address):
    """Return all that a traceback of the error would show."""
    with pytest.raises(DataError) as caught:
        rarecast.read_table(address)
    error, shown = caught.value, []
    while error:
        shown += traceback.format_exception_only(error)
        error = error.__context__
    assert not any(secret in "".join(shown) for secret in (KEY, SECRET, "wrong"))
    return shown[0]


@pytest.mark.parametrize(
    ("address", "problem"),
    [
        ("s3://absent/t.csv", "no such bucket"),
        ("s3://lake/part", "no object s3://lake/part, and none below"),
        ("s3://lake/parts/*.parquet", "give their folder or a list"),
        (f"s3://{KEY}:{SECRET}@lake/t.csv", "come from the environment"),
        (f"s3://lake/t.csv?token={SECRET}", "come from the environment"),
        (f"ftp://{KEY}:{SECRET}@127.0.0.1/t.csv", "ftp:// cannot be used"),
    ],
)
def test_a_bad_address_is_explained(address, problem):
    assert problem in failure(address)


@pytest.mark.parametrize(
    ("name", "value", "problem"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong", "refused the credentials"),
        ("AWS_ACCESS_KEY_ID", "wrong", "refused the credentials"),
        ("AWS_ACCESS_KEY_ID", "", "there are no credentials"),
        ("AWS_ALLOW_HTTP", "false", "AWS_ALLOW_HTTP=true"),
    ],
)
def test_a_bad_setting_is_explained(name, value, problem, monkeypatch):
    monkeypatch.setenv(name, value)
    assert problem in failure("s3://lake/parts")


def test_credentials_that_only_read_cannot_write(monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", READER_KEY)
    with pytest.raises(PermissionError, match=r"refused the credentials.*s3://lake/denied\.csv"):
        write_table([SMALL], "s3://lake/denied.csv")


def test_an_endpoint_that_does_not_answer_is_explained(monkeypatch):
    with socket.socket() as reserved:  # ours, and not listening
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        assert "does not answer" in failure("s3://lake/parts")


def test_a_missing_extra_is_explained(monkeypatch):
    stores._store.cache_clear()
    monkeypatch.setitem(sys.modules, "obstore.store", None)
    assert "rarecast[cloud]" in failure("s3://lake/parts")
