"""Every kind of model, served by two workers, against the library."""

import json
import re
import shutil
import subprocess
import sys
import warnings

import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis_jsonschema import from_schema
from jsonschema import Draft202012Validator

import rarecast
from tests.server.service import HISTORY, SAVED, Server, assert_as_library, records_in, rewind
from tests.synthetic import claims, messages

pytestmark = pytest.mark.filterwarnings("ignore::rarecast.DataWarning")

RELEASED = {
    "dates": "format_1/blend",
    "costs": "format_1/costs",
    "imported": "format_1/imported",
    "crosses": "format_2/crosses",
    "sums": "format_2/sums",
    "text": "format_2/text",
    "queue": "format_2/queue",
    "history": "format_2/history",
}
KINDS = [*RELEASED, "logistic", "odd_names", "other_cost", "actions", "detected_text"]
FEW = "queue-periods-partial"  # the library refuses what the service answers with nulls
SHORT = "history-short"  # which the service allows
ODD = 'a "b"\n{c}\\'
NUMBERS = [None, True, -1e308, 2**70, " NA ", "inf", "twelve", "5%", "$1,234.50", "1,234"]
STRINGS = [None, True, 7.0, "", "'web'", " WEB", "\0", "ΣΑΣ 漢"]
DATES = [None, 20250131, "2025-02-30", "01/02/2025", "31/01/2025", "9999-12-31 23:59:59"]
DATES += ["0001-01-01", "0001-01-01T00:00+05:00"]
AWKWARD = {
    "dates": {"ordered": DATES, "called": ["9:30 pm", 9], "channel": STRINGS, "debt": NUMBERS},
    "text": {"note": STRINGS},
    "queue": {"timestamp": DATES[:3], "card": STRINGS[:2]},
    "history": {"timestamp": DATES, "card": [None, " c00030"], "amount": [None, "inf"]},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory, few_resamples, one_thread):
    """Save each model, and some records for it."""
    folder = tmp_path_factory.mktemp("models")

    def add(name, model, records):
        model.save(folder / f"{name}.rarecast")
        (folder / f"{name}.json").write_text(json.dumps(records[:60]))

    for name, saved in RELEASED.items():
        path = SAVED / f"{saved}.rarecast"
        shutil.copy(path, folder / f"{name}.rarecast")
        (folder / f"{name}.json").write_text(json.dumps(records_in(path.with_name("rows.csv"))))
    table = claims(1500)[0].rename({"a": "^a.*$", "region": ODD})
    table = table.with_columns(new=table["b"] > 0, paid=table["noise"] > 0)
    logistic = rarecast.train(
        table, "y", learner="logistic", test_size=0, types={"paid": "category"}
    )
    add("logistic", logistic, table.to_dicts())
    table = table.with_columns(loss=np.linspace(1, 90, 1500)[np.arange(1500) * 7 % 1500])
    by_cost = logistic.retune(table, threshold="cost_fp=2,cost_fn=loss", allow="seen-rows")
    add("other_cost", by_cost, table.to_dicts())
    actions = {"pass": [0, "loss"], "check": [1, "0.4 * loss"], "block": ["4 + b", 0]}
    add("actions", by_cost.retune(threshold=actions), table.to_dicts())
    notes = messages(600)
    add("detected_text", rarecast.train(notes, "y", learner="logistic"), notes.to_dicts())
    frame = pd.DataFrame({"net pay": table["loss"].to_numpy(), "Shop": table[ODD].to_list()})
    rows = lightgbm.Dataset(frame.astype({"Shop": "category"}), table["y"].to_numpy())
    booster = lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, rows, 5)
    add("odd_names", rarecast.from_lightgbm(booster), frame.to_dict("records"))
    return folder


@pytest.fixture(scope="module")
def server(folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MODELS", str(folder))
        arguments = ["-m", "uvicorn", "--factory", "tests.server.every_model:create"]
        server = Server([*arguments, "--host", "127.0.0.1", "--no-access-log"], folder)
    try:
        server.wait_until_ready()
        yield server
    finally:
        server.stop()
    assert "Unexpected" not in server.log


class Served:
    def __init__(self, kind, folder, server):
        self.model = rarecast.load(folder / f"{kind}.rarecast")
        self.records = json.loads((folder / f"{kind}.json").read_text())
        self.history = {"history": records_in(HISTORY)} if kind == "history" else {}
        self._server, self._kind, self._store = server, kind, folder / f"{kind}.store"

    def predict(self, records, **more):
        return self.post({"records": records} | self.history | more)

    def post(self, request):
        if self._store.exists():  # so that the library is given all that the service knows
            rewind(self._store)
        return self._server.ask("POST", f"/{self._kind}/predict", json.dumps(request))

    def schema(self, name):
        document = self._server.ask("GET", f"/{self._kind}/openapi.json").json
        return {"components": document["components"], **document["components"]["schemas"][name]}


@pytest.fixture
def served(kind, folder, server):
    return Served(kind, folder, server)


@pytest.mark.parametrize("kind", KINDS)
def test_the_answers_are_the_librarys(served):
    records, described = served.records, Draft202012Validator(served.schema("Response"))
    for some, reasons in ((records, 0), (records, 2), (records[:1], 0), (records[1:2], 99)):
        answer = served.predict(some, reasons=reasons)
        expected = served.model.predict_table(some, reasons=reasons, allow=FEW, **served.history)
        assert_as_library(answer.predictions, expected)
    described.validate(answer.json)
    assert served.predict([]).predictions == []


@pytest.mark.parametrize("kind", ["dates", "text", "queue", "history"])
def test_adverse_reasons_are_the_librarys(served):
    asked, records = {"reasons": 99, "adverse": True}, served.records[:12]
    answer = served.predict(records, **asked)
    expected = served.model.predict_table(records, **asked, allow=FEW, **served.history)
    assert_as_library(answer.predictions, expected)
    assert any(None in each["reasons"] for each in answer.predictions)
    Draft202012Validator(served.schema("Response")).validate(answer.json)


@pytest.mark.parametrize("kind", ["costs", "other_cost", "queue"])
def test_these_rules_flag_some_records_and_not_others(served):
    assert len({each["prediction"] for each in served.predict(served.records).predictions}) == 2


@pytest.mark.parametrize("kind", AWKWARD)
def test_an_awkward_value_is_scored_warned_of_or_refused_as_in_the_library(served, kind):
    first, seen = served.records[0], set()
    history = {key: rows[::8] for key, rows in served.history.items()}
    for name, values in AWKWARD[kind].items():
        for value in values:
            record = first | {name: value}
            answer = served.predict([record], **history)
            with warnings.catch_warnings(record=True, action="always") as warned:
                try:
                    expected = served.model.predict_table(
                        [record], allow=[FEW, SHORT], n_jobs=1, **history
                    )
                except rarecast.DataError:
                    if answer.status == 200:  # the library has no row to score
                        assert answer.predictions[0]["prediction"] is None, (name, value)
                        seen |= {each["code"] for each in answer.predictions[0]["warnings"]}
                        continue
                    assert answer.status == 422, (name, value)
                    assert f'records[0], column "{name}"' in answer.json["error"]
                    continue
            assert_as_library(answer.predictions, expected)
            codes = {code for w in warned for code in re.findall(r"\[([a-z-]+)\]$", str(w.message))}
            found = {each["code"] for each in answer.predictions[0]["warnings"]}
            # A table reports an unreadable cell only in the model's inputs.
            assert codes <= found <= codes | {"unreadable-value", FEW, SHORT}, (name, value)
            seen |= found
    assert seen


@pytest.mark.parametrize("kind", ["dates"])
def test_each_record_has_its_own_warnings(served):
    good = served.records[0] | {"product": "p30"}
    changes = [{}, {"channel": "pigeon"}, {"debt": "lots", "balance": None}, {}]
    predictions = served.predict([good | change for change in changes]).predictions
    assert [[(w["code"], w["column"]) for w in each["warnings"]] for each in predictions] == [
        [],
        [("unseen-category", "channel")],
        [("unreadable-value", "debt"), ("newly-missing", "balance")],
        [],
    ]
    ignored = served.predict([good], history=[good]).predictions[0]["warnings"]
    assert ignored == [{"code": "option-ignored", "column": None}]


@pytest.mark.parametrize("kind", ["dates"])
def test_columns_are_found_whatever_their_case_and_padding(served):
    record = served.records[0]
    shouted = {f" {name.upper()}": value for name, value in reversed(record.items())}
    plain, other = served.predict([record, shouted], reasons=2).predictions
    assert plain == other
    refused = served.predict([record, shouted | {"Debt": 1}])
    assert refused.status == 422
    assert refused.json["error"].startswith('records[1] has more than one column named "debt"')


@pytest.mark.parametrize("kind", ["detected_text"])
def test_a_text_is_needed_and_a_long_one_is_cut(served):
    long = served.records[0] | {"note": "word1 word2 " * 1000}
    for reasons in (0, 3):
        predictions = served.predict([long], reasons=reasons).predictions
        assert_as_library(predictions, served.model.predict_table([long], reasons=reasons))
        assert predictions[0]["warnings"] == [{"code": "text-cut", "column": "note"}]
    without = served.predict([{name: value for name, value in long.items() if name != "note"}])
    assert (without.status, 'no column "note"' in without.json["error"]) == (422, True)


@pytest.mark.parametrize("kind", ["other_cost", "actions"])
@pytest.mark.parametrize("cost", [None, "inf", "much"])
def test_a_record_with_no_cost_has_a_probability_alone(served, cost):
    answer = served.predict([served.records[0], served.records[0] | {"loss": cost}])
    whole, lacking = answer.predictions
    assert (lacking["probability"], lacking["prediction"]) == (whole["probability"], None)
    assert lacking.get("action") is None
    assert {"code": "no-decision", "column": "loss"} in lacking["warnings"]
    Draft202012Validator(served.schema("Response")).validate(answer.json)


@pytest.mark.parametrize("kind", ["history"])
def test_a_model_with_entities_may_start_with_no_history(served):
    [alone] = served.post({"records": served.records[:1]}).predictions
    assert {"code": SHORT, "column": None} in alone["warnings"]
    assert served.schema("Request")["required"] == ["records"]
    empty = served.predict(served.records, history=[]).predictions
    assert_as_library(empty, served.model.predict_table(served.records, history=[], allow=SHORT))
    assert {"code": SHORT, "column": None} in empty[0]["warnings"]


@pytest.mark.parametrize("kind", ["logistic", "dates", "queue", "other_cost"])
def test_the_schema_has_the_models_columns(served, kind):
    record = served.schema("Record")
    of_rule = {"queue": ["timestamp", "card"], "other_cost": ["loss"]}.get(kind, [])
    assert record["required"] == list(record["properties"]) == served.model.features + of_rule
    Draft202012Validator.check_schema(record)


@pytest.mark.parametrize("kind", ["logistic"])
def test_the_schema_allows_booleans_as_in_training_and_unused_objects(served):
    record = {name: served.records[0][name.strip()] for name in served.model.features}
    record["meta"] = {"a": [1]}
    assert type(record["new"]) is type(record["paid"]) is bool
    Draft202012Validator(served.schema("Record")).validate(record)
    assert served.predict([record]).predictions[0]["warnings"] == []


@pytest.mark.parametrize("kind", ["detected_text"])
def test_an_empty_record_lacks_every_column(served):
    assert served.predict([{}]).json["error"].startswith('records[0] has no columns "')


@pytest.mark.parametrize("kind", ["costs", "queue", "history"])
def test_requests_drawn_from_the_schema_are_answered(served):
    described, scored = Draft202012Validator(served.schema("Response")), []
    request = served.schema("Request")
    for name in {"records", "history"}.intersection(request["properties"]):
        request["properties"][name] |= {"minItems": 1, "maxItems": 2}  # more are slow to draw

    @settings(max_examples=10)
    @given(from_schema(request))
    def check(asked):
        answer = served.post(asked)
        assert answer.status in (200, 422), answer.body
        if answer.status == 200:
            described.validate(answer.json)
            scored.extend(answer.predictions)

    check()
    assert len(scored) >= 5


@pytest.mark.parametrize("kind", ["costs", "queue", "history"])
def test_records_of_awkward_values_never_give_a_500(served):
    values = st.sampled_from(NUMBERS + STRINGS + DATES)
    changes = st.dictionaries(st.sampled_from([*served.records[0]]), values, max_size=6)
    records = st.lists(st.builds(dict.__or__, st.sampled_from(served.records), changes), max_size=3)

    @settings(max_examples=25)
    @given(records, records, st.integers(0, 2))
    def check(some, history, reasons):
        answer = served.predict(some, history=history, reasons=reasons)
        assert answer.status == 200 or re.search(r"(records|history)\[\d\]", answer.json["error"])

    check()


WARM = """
import json, sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from rarecast import DataError
from rarecast._core.jit import _Kernel
from rarecast._online.predictions import Asked, predict
from rarecast._server.worker import Running
from rarecast._workflows.serve import Settings, start

def compiled():
    modules = [module for name, module in sys.modules.items() if name.startswith("rarecast.")]
    defined = (each for module in modules for each in vars(module).values())
    return sum(len(each.dispatcher.signatures) for each in defined if isinstance(each, _Kernel))

for name in ("logistic", "imported", "crosses", "sums", "dates", "text", "queue", "history"):
    path = Path(sys.argv[1], f"{name}.rarecast")
    store = f"{sys.argv[2]}/{name}" if name in ("queue", "history") else None
    running = Running.of(start(Settings(str(path), store), None)[1])
    scorer = running.replica.scorers[0] if store else running.scorer
    records = json.loads(path.with_suffix(".json").read_text())
    before = compiled()
    for some in (records[:1], records[:3]):
        with suppress(DataError):  # a model with history features refuses these
            scorer.score(some, 0, [])
    scorer = scorer.allowing("history-short")
    for some in (records[:1], records[:3], records * 20):
        for reasons in (0, 2):
            scorer.score(some, reasons, records[:2])
    scorer.score(records[:1], 0, [])
    for record in records[:3] if store else ():
        running.replica.scorers[0] = scorer
        assert running.replica.turn([partial(predict, Asked([record]))])[0].fresh
    scorer.score(records[:3], 2, [], adverse=True)
    assert compiled() == before > 0, name
"""


def test_no_kernel_is_compiled_after_start_up(folder, tmp_path):
    command = [sys.executable, "-c", WARM, folder, tmp_path]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
