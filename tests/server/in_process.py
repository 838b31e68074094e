"""A service without its HTTP: the same start, store and turns, in the test's own process."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec

from rarecast import scan_table
from rarecast._online import feedback
from rarecast._online.predictions import Asked, predict
from rarecast._server.worker import Running
from rarecast._workflows.serve import Settings, reload, start


def as_json(value):
    """Return what a client would send or get."""
    return msgspec.json.decode(msgspec.json.encode(value))


class Service:
    """One worker. Another `Service` with the same store is another worker."""

    def __init__(self, model, history=None, allow=(), related=None, **settings):
        self._folder = TemporaryDirectory()
        self.path = Path(self._folder.name) / "model.rarecast"
        model.save(self.path)
        tables = {name: scan_table(data) for name, data in (related or {}).items()}
        settings = {k: str(v) if isinstance(v, Path) else v for k, v in settings.items()}
        given = Settings(
            str(self.path), allow=frozenset(allow), open_related=tables.copy, **settings
        )
        table = None if history is None else scan_table(history)
        self.settings, deployment, self.findings = start(given, table)
        self.running, self.store = Running.of(deployment), self.settings.store

    def reload(self, model):
        model.save(self.path)
        self.running = Running.of(reload(self.settings))

    def do(self, work):
        [result] = self.running.replica.turn([work])
        if isinstance(result, BaseException):
            raise result
        return result

    def predict(self, records, **more):
        return as_json(self.do(partial(predict, Asked(as_json(records), **more))).predictions)

    def labels(self, labels):
        sent = msgspec.convert(as_json(labels), list[feedback.SentLabel])
        return as_json(self.do(partial(feedback.add_labels, sent)))

    def events(self, table, records):
        return as_json(self.do(partial(feedback.add_events, table, as_json(records))))

    def queue(self, period=None):
        return as_json(self.do(partial(feedback.ranking, period)))["queue"]

    def score(self, records, reasons, history, adverse=False):
        """Return the predictions of a request, and store nothing."""
        if self.running.replica is None:
            return self.running.scorer.score(records, reasons, history, adverse)
        self.running.replica.catch_up()
        result = predict(Asked(records, reasons, adverse, history), self.running.replica).result
        if isinstance(result, BaseException):
            raise result
        return [msgspec.structs.replace(each, id=msgspec.UNSET) for each in result.predictions]
