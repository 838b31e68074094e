"""The model file: what it keeps, and what it does with damage."""

import hashlib
import json
import os
import pickle
import random
import re
import subprocess
import warnings
import zipfile
from pathlib import Path

import msgspec
import numpy as np
import pytest

import rarecast
from rarecast import DataError, ModelFileError, UsageError
from rarecast._features.derivation import Derived
from rarecast._model.ensemble import BagModel, Ensemble
from rarecast._storage import archive
from rarecast._storage import manifest as stored_structs
from rarecast._storage.archive import encode
from rarecast._storage.conversion import to_stored
from tests.model.models import DERIVED, artifact, changed, model, rows

HISTORY = {
    "time": {"name": "week", "kind": "number"},
    "target": {"name": "y", "kind": "category"},
    "label_delay": None,
}


@pytest.fixture
def path(tmp_path):
    model().save(tmp_path / "m.rarecast")
    return tmp_path / "m.rarecast"


def write(path, manifest, arrays, **header):
    """Write a file by hand, with checksums that are right."""
    members = {"model.json": json.dumps(manifest).encode(), "arrays.bin": bytes(arrays)}
    digests = {name: hashlib.sha256(content).hexdigest() for name, content in members.items()}
    header = {"format": 1, "written_by": "9.9", "sha256": digests} | header
    with zipfile.ZipFile(path, "w") as file:
        for name, content in {"rarecast.json": json.dumps(header), **members}.items():
            file.writestr(name, content)


def pieces():
    manifest, arrays = encode(to_stored(artifact()))
    return json.loads(manifest), bytearray(arrays)


def view(arrays, entry):
    return np.frombuffer(arrays, entry["dtype"], entry["shape"][0], entry["offset"])


def test_a_loaded_model_is_the_same_model(path):
    loaded, frame = rarecast.load(path), rows(500, seed=1)
    assert loaded.predict_table(frame, reasons=2).equals(model().predict_table(frame, reasons=2))
    assert loaded.report.to_dict() == model().report.to_dict()
    assert loaded.retune(threshold="mcc").threshold == model().retune(threshold="mcc").threshold


@pytest.mark.filterwarnings("ignore:The alert rate has moved")
@pytest.mark.parametrize("name", ["stake-2", 'Stake ("EUR"), net'])
def test_a_cost_column_of_an_earlier_format_is_one_name_whatever_its_signs(path, name):
    manifest, arrays = pieces()
    decision = {"rule": f"cost_fp=5,cost_fn={name}", "threshold": None}
    manifest["model"]["decision"] = decision
    write(path, manifest, arrays, format=2)
    stake = np.linspace(1, 500, 200)
    scored = rarecast.load(path).predict_table(rows(200).with_columns(**{name: stake}))
    p = scored["probability"].to_numpy()
    assert (scored["prediction"] == "fraud").to_list() == (p * stake >= (1 - p) * 5).tolist()


def test_the_same_model_gives_the_same_bytes(path, tmp_path):
    pickle.loads(pickle.dumps(rarecast.load(path))).save(tmp_path / "again.rarecast")
    assert (tmp_path / "again.rarecast").read_bytes() == path.read_bytes()
    assert {entry.date_time[0] for entry in zipfile.ZipFile(path).infolist()} == {1980}


def test_a_failed_save_leaves_the_earlier_file(path, monkeypatch):
    before = path.read_bytes()
    with pytest.raises(ModelFileError, match="cannot be saved"):
        model(ensemble=Ensemble((BagModel(float("nan")),))).save(path)

    def full(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        model(reference=None).save(path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize(
    "content", [b"", b"a,b\n1,2\n", pickle.dumps(print), b"PK\5\6" + bytes(18)]
)
def test_a_foreign_file_is_refused(path, content):
    assert archive.is_model_file(path)
    path.write_bytes(content)
    assert not archive.is_model_file(path)
    with pytest.raises(ModelFileError, match="not a rarecast model"):
        rarecast.load(path)


def test_a_path_that_is_no_file_is_refused(tmp_path):
    for place in (tmp_path, tmp_path / "absent"):
        with pytest.raises(ModelFileError, match="Give the path of a model file"):
            rarecast.load(place)
    with pytest.raises(UsageError, match="path"):
        rarecast.load(None)


def test_a_newer_format_asks_for_an_upgrade(path):
    write(path, {}, b"", format=archive.FORMAT + 1, sha256="of another shape")
    with pytest.raises(ModelFileError, match=r"format \d, from rarecast 9\.9.*Upgrade"):
        rarecast.load(path)


def test_checksums_are_checked(path):
    write(path, *pieces(), sha256={})
    with pytest.raises(ModelFileError, match="does not match its checksum"):
        rarecast.load(path)


def test_the_unpacked_size_is_limited(path, monkeypatch):
    monkeypatch.setitem(archive.MAX_BYTES, "arrays.bin", 1000)
    with pytest.raises(ModelFileError, match="the limit is 1,000"):
        rarecast.load(path)


@pytest.mark.parametrize(
    ("field", "value", "cause"),
    [
        ("parent", 1, "leaf that does not exist"),
        ("parent", -1, "leaf that does not exist"),
        ("feature", 7, "feature that does not exist"),
        ("feature", -1, "feature that does not exist"),
        ("splits", 2**31 - 1, "disagree in length"),
        ("listed", 3, "disagree in length"),
        ("reading", 3, "unknown kind"),
        ("codes", -1, "out of order"),
        ("codes", 2**31 - 1, "too large|out of order"),
        ("threshold", np.nan, "not a number"),
        ("value", np.inf, "out of range"),
        ("cover", -1, "out of range"),
    ],
)
def test_a_forests_structure_is_checked(path, field, value, cause):
    manifest, arrays = pieces()
    view(arrays, manifest["model"]["ensemble"]["bags"][0]["forest"][field])[0] = value
    write(path, manifest, arrays)
    with pytest.raises(ModelFileError, match=cause):
        rarecast.load(path)


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        (("derived", 0, "operands"), [2, 5], "not an earlier feature"),
        (("derived", 1, "operands"), [], "number of operands"),
        (("derived", 0, "table", "shape"), [0], "no table"),
        (("derived", 0, "table", "shape"), [2, 2], "not a vector"),
        (("derived", 0, "table", "shape"), [10**12], "beyond the end"),
        (("derived", 0, "table", "dtype"), "object", "dtype"),
        (("ensemble", "bags", 1, "terms", 1, "feature"), 7, "feature that does not exist"),
        (("ensemble", "bags", 1, "terms", 0, "knots", "shape"), [2], "knots"),
        (("ensemble", "bags", 0, "forest", "feature", "dtype"), "float32", "cast"),
        (("ensemble", "bags"), [], "no bag"),
        (("decision", "threshold"), None, "neither threshold nor costs"),
        (("schema", "inputs", 2, "levels"), ["a", "b", "c", "d"], "bin that does not exist"),
        (("profile", "score_bins", "edges"), [], "no bins for the scores"),
        (("schema", "inputs", 0, "column", "units"), ["k" * 10**6], "units"),
        (("schema", "inputs", 0, "column", "units"), ["kg"] * 10**5, "units"),
        (("schema", "inputs", 0, "column", "units"), [""], "units"),
        (("schema", "inputs", 3, "column", "last_year"), 2**62, "century"),
        (("schema", "inputs", 3, "column", "last_year"), -5, "century"),
        (("schema", "inputs", 3, "column", "zones"), ["UTC", "Mars/Olympus"], "Mars/Olympus"),
        (("history",), HISTORY | {"min_past": 1, "min_rows": 10**400}, "training history"),
        (("history",), HISTORY | {"min_past": 0, "min_rows": 50, "rows": 99}, "training history"),
        (("name_columns",), [{"name": "card", "kind": "category", "unit": "d"}], "only dates"),
        (("decision", "time"), {"name": "day", "kind": "date", "last_year": 2**62}, "century"),
        (("schema", "inputs", 2, "spellings"), ["a"] * 50_001, "too many spellings"),
        (("schema", "inputs", 2, "spellings"), ["a" * 2_000_001], "too many spellings"),
    ],
)
def test_the_manifests_structure_is_checked(path, place, value, cause):
    manifest, arrays = pieces()
    holder = manifest["model"]
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    write(path, manifest, arrays)
    with pytest.raises(ModelFileError, match=cause):
        rarecast.load(path)


@pytest.mark.parametrize(
    ("operation", "operands", "table", "cause"),
    [
        ("power", (2, 2), [0, 1], "Invalid enum value 'power'"),
        ("cross", (2,), [0, 1], "number of operands"),
        ("cross", (2, 2, 2, 2), [0, 1], "number of operands"),
        ("cross", (2, 2, 7), [0, 1], "not an earlier feature"),
        ("cross", (2, 2), [], "no keys"),
        ("cross", (2, 2), [1, 1], "out of order"),
        ("sum", (0, 1, -1), [1, 1, 1], "not an earlier feature"),
        ("sum", (0, 1, 3), [1, 1], "coefficient"),
        ("sum", (0, 1), [1, np.nan], "coefficient"),
        ("product", (0, 1), [1], "coefficient"),
        ("product", (0, 1), [1, 2], "coefficient"),
    ],
)
def test_crosses_sums_and_products_are_checked(path, operation, operands, table, cause):
    derived = (*DERIVED, Derived(operation, operands, np.array(table, float)))
    manifest, arrays = encode(to_stored(changed(derived=derived)))
    write(path, json.loads(manifest), arrays)
    with pytest.raises(ModelFileError, match=cause):
        rarecast.load(path)


def test_damaged_bytes_give_an_error_or_the_same_model(path):
    whole, rng, refused = path.read_bytes(), random.Random(0), 0
    for _ in range(2000):
        content = bytearray(whole)
        # The archive's own records are at the ends, and deserve more than their share.
        at = rng.choice([rng.randrange(len(whole)), rng.randrange(400), -rng.randrange(2, 200)])
        damage = rng.choice([bytes([whole[at] ^ 1 << rng.randrange(8)]), b"", rng.randbytes(3)])
        content[at : rng.choice([at + 1] * 9 + [None])] = damage
        path.write_bytes(content)
        try:
            assert encode(to_stored(archive.load_model(path))) == encode(to_stored(artifact()))
        except ModelFileError:
            refused += 1
    assert 1500 < refused < 2000


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from places(node[key])


def test_edits_under_right_checksums_give_an_error_or_probabilities(path):
    frame, rng, scored = rows(70, seed=1), random.Random(0), 0
    odd = [-1, 0, 1, 2, 7, 2**31, 2**70, 1e308, -1e308, 1e-320, None, "", "x", [], {}, True]
    for _ in range(int(os.environ.get("RARECAST_FUZZ", "600"))):
        manifest, arrays = pieces()
        holder, key = rng.choice(list(places(rng.choice([manifest["model"]] * 3 + [manifest]))))
        if isinstance(holder, dict) and "dtype" in holder and holder["shape"][0]:
            values = view(arrays, holder)
            whole = [-1, 0, 1, 2, 7, 255, 2**31 - 1]
            odd_value = rng.choice(whole + [np.nan, np.inf, 1e38] * (values.dtype.kind == "f"))
            values[rng.randrange(len(values))] = np.array(odd_value).astype(values.dtype)
        elif rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(odd)
        write(path, manifest, arrays)
        try:
            with warnings.catch_warnings(action="ignore"):
                loaded = rarecast.load(path)
                table = loaded.predict_table(frame, reasons=1)
                loaded.predict(frame.row(0, named=True))
                assert repr(loaded)
        except (ModelFileError, DataError):
            continue
        assert table["probability"].is_between(0, 1, closed="none").all()
        scored += 1
    assert scored > 50


def test_the_page_on_the_format_names_every_field():
    page = (Path(__file__).parents[2] / "docs/reference/model-format.md").read_text()
    stored = vars(stored_structs).values()
    fields = {
        f"{each.__name__}.{key}"
        for each in stored
        if isinstance(each, type(msgspec.Struct)) and not each.__name__.startswith("Foreign")
        for key in filter(None, [each.__struct_config__.tag_field, *each.__struct_fields__])
    }
    rows = re.findall(r"^\| (\w*) ?\| (`.*?) \|", page, re.MULTILINE)
    documented, owner = set(), ""
    for name, keys in rows:
        owner = name or owner
        documented |= {f"{owner}.{key}" for key in re.findall(r"`(\w+)`", keys)}
    assert fields == documented


def test_a_model_loads_from_a_pipe(path):
    with subprocess.Popen(["cat", path], stdout=subprocess.PIPE) as cat:
        assert rarecast.load(f"/dev/fd/{cat.stdout.fileno()}").threshold == model().threshold
