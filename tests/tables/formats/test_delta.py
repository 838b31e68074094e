"""Delta tables, and their features."""

import json
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake

from rarecast import read_table
from tests.tables.samples import failure


def test_a_delta_feature_that_the_library_lacks(tmp_path):
    delta_table(tmp_path, pa.table({"n": [1]}), "long", features=["fromTheFuture"])
    assert "fromTheFuture" in (said := failure(tmp_path))
    assert "damaged" not in said


def delta_table(root, table, kind, features=(), mapped_as=None, **writing):
    (root / "_delta_log").mkdir(parents=True)
    pq.write_table(table, root / "0.parquet", **writing)
    [name] = table.column_names
    mapping = {"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": name}
    field = {"name": mapped_as or name, "type": kind, "nullable": True}
    field["metadata"] = mapping if mapped_as else {}
    features = [*features, *["columnMapping"] * bool(mapped_as)]
    protocol = {"minReaderVersion": 3, "minWriterVersion": 7}
    metadata = {
        "id": "t",
        "format": {"provider": "parquet", "options": {}},
        "schemaString": json.dumps({"type": "struct", "fields": [field]}),
        "partitionColumns": [],
        "configuration": {"delta.columnMapping.mode": "name"} if mapped_as else {},
    }
    size = (root / "0.parquet").stat().st_size
    added = {"path": "0.parquet", "partitionValues": {}, "size": size, "modificationTime": 0}
    added |= {"dataChange": True, "stats": json.dumps({"numRecords": table.num_rows})}
    if "deletionVectors" in features:  # a bitmap of rows 3, 4, 7, 11, 18 and 29
        inline = "^Bg9^0rr910000000000iXQKl0rr91000f55c8Xg0@@D72lkbi5=-{L"
        added["deletionVector"] = {"storageType": "i", "pathOrInlineDv": inline}
        added["deletionVector"] |= {"sizeInBytes": 44, "cardinality": 6}
    actions = [
        {"protocol": protocol | {"readerFeatures": features, "writerFeatures": features}},
        {"metaData": metadata},
        {"add": added},
    ]
    (root / "_delta_log" / f"{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


class TestDelta:
    @pytest.mark.parametrize("folder", ["Q1 claims", "100%25 é#1"])
    def test_deleted_rows_stay_deleted_in_any_folder(self, tmp_path, folder):
        table = pa.table({"col-1": range(30)})
        delta_table(tmp_path / folder, table, "long", ["deletionVectors"], mapped_as="row no")
        live = sorted(set(range(30)) - {3, 4, 7, 11, 18, 29})
        assert read_table(tmp_path / folder)["row no"].to_list() == live

    def test_sparks_timestamps_keep_any_year(self, tmp_path):
        moments = [datetime(year, 6, 1, tzinfo=UTC) for year in (1601, 2024, 4712)]
        options = {"use_deprecated_int96_timestamps": True, "store_schema": False}
        delta_table(tmp_path, pa.table({"until": moments}), "timestamp", **options)
        assert read_table(tmp_path)["until"].to_list() == moments

    def test_the_rows_come_in_one_order_every_time(self, tmp_path):
        for start in range(0, 120_000, 20_000):
            rows = {"n": np.arange(start, start + 20_000), "part": ["a", "b"] * 10_000}
            write_deltalake(tmp_path, pa.table(rows), mode="append", partition_by="part")
        first = read_table(tmp_path)
        assert first["n"].sort().to_list() == list(range(120_000))
        assert all(read_table(tmp_path).equals(first) for _ in range(3))
