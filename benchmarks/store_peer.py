"""The usual way to serve history features: FastAPI, a sorted set in Redis for each key, LightGBM.

benchmarks/store.py runs it in a folder that has peer.json and peer.txt. Like the service, it logs
each decision and gives a retry its first answer. Redis has its default settings, and so, unlike
the store, answers before the disk has the record.
"""

import json
from bisect import bisect_left, bisect_right
from datetime import UTC, datetime
from math import nan
from pathlib import Path

import numpy as np

DAY = 86_400e6


def member(row):
    return f"{row['id']},{row['amount']},{row['card']},{row['terminal']},{row.get('fraud') or 0}"


def feature(spec, record, now, delay, times, rows):
    """Compute one feature from a key's earlier rows, as model-format.md defines it."""
    statistic, window, column = spec["statistic"], spec["window"], spec["column"]
    if statistic.startswith("event") or statistic == "rows_since_event":
        start, end = bisect_left(times, now - delay - window), bisect_right(times, now - delay)
        events = [times[i] for i in range(start, end) if rows[i][4] == "1"]
        if statistic == "event_rate":
            return (len(events) + spec["prior_events"]) / (end - start + spec["prior_rows"])
        if not events:
            return nan
        last = events[-1]
        return (
            (now - last) / DAY if statistic == "event_recency" else end - bisect_right(times, last)
        )
    start = bisect_left(times, now - window)
    rows, seen = rows[start:], now - (spec["origin"] or -np.inf)
    scale = window / seen if 0 < seen < window else 1
    if statistic == "count":
        return len(rows) * scale
    if not rows:
        return 0.0 if statistic == "sum" else nan
    if statistic == "recency":
        return (now - times[-1]) / DAY
    if column != "amount":
        values = [row[2 if column == "card" else 3] for row in rows]
        own = record[column]
        return values.count(own) / len(values) if statistic == "share" else values[-1] != own
    amounts, own = [float(row[1]) for row in rows], record["amount"]
    mean = sum(amounts) / len(amounts)
    if statistic == "trend":
        recent = amounts[bisect_left(times, now - spec["recent"]) - start :]
        return sum(recent) / len(recent) / mean if recent else nan
    if statistic in ("min", "max"):
        return min(amounts) if statistic == "min" else max(amounts)
    last = amounts[-1]
    by_name = {"sum": mean * len(amounts) * scale, "mean": mean, "last": last, "change": own - last}
    return (by_name | {"ratio": own / mean, "deviation": own - mean})[statistic]


def create():
    import lightgbm
    from fastapi import FastAPI
    from pydantic import BaseModel
    from redis.asyncio import Redis

    class Request(BaseModel):
        records: list[dict[str, int | float | str]]

    settings = json.loads(Path("peer.json").read_text())
    specs, delay = settings["features"], settings["delay"]
    reach = {
        e: max(s["window"] for s in specs if s["entity"] == e) + delay for e in settings["entities"]
    }
    app, booster = FastAPI(), lightgbm.Booster(model_file="peer.txt")
    redis = Redis(host="127.0.0.1", port=settings["port"], decode_responses=True)

    @app.post("/predict")
    async def predict(request: Request):
        [record] = request.records
        now = datetime.fromisoformat(record["timestamp"]).replace(tzinfo=UTC).timestamp() * 1e6
        reading = redis.pipeline(transaction=False).get(f"answer:{record['id']}")
        for entity, length in reach.items():
            reading.zrangebyscore(record[entity], now - length, f"({now}", withscores=True)
        first, *found = await reading.execute()
        if first:
            return json.loads(first)
        pasts = {
            entity: ([time for _, time in rows], [text.split(",") for text, _ in rows])
            for entity, rows in zip(reach, found, strict=True)
        }
        values = [feature(spec, record, now, delay, *pasts[spec["entity"]]) for spec in specs]
        row = np.array([[record["amount"], *values]], np.float32)
        probability = float(booster.predict(row, num_threads=1)[0])
        answer = {"predictions": [{"probability": probability, "prediction": probability >= 0.5}]}
        writing = redis.pipeline().set(f"answer:{record['id']}", json.dumps(answer))
        for entity in reach:
            writing.zadd(record[entity], {member(record): now})
        await writing.execute()
        return answer

    @app.get("/health")
    async def health():
        return {}

    return app
