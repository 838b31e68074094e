"""A SeaweedFS server with an S3 gateway, which only this machine can reach."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

PROGRAM = shutil.which("weed") or shutil.which(Path(__file__).parents[2] / ".tools/s3/bin/weed")
KEY, SECRET, READER_KEY = "dummy-key-id", "dummy-secret", "dummy-reader-id"
_SERVICES = ("master", "volume", "filer", "s3")


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [each.getsockname()[1] for each in sockets]


def _identity(key, *actions):
    keys = [{"accessKey": key, "secretKey": SECRET}]
    return {"name": key, "credentials": keys, "actions": actions}


def _status(port, method, path):
    connection = HTTPConnection("127.0.0.1", port, timeout=5)
    with suppress(OSError):
        connection.request(method, path)
        return connection.getresponse().status
    return None


@contextmanager
def s3_server(folder, bucket):
    """Yield the server's process, and the environment of a client."""
    names = [f"{service}.port{kind}" for service in _SERVICES for kind in ("", ".grpc")]
    ports = dict(zip(names, _free_ports(len(names)), strict=True))
    users = [
        _identity(KEY, "Admin", "Read", "List", "Write"),
        _identity(READER_KEY, "Read", "List"),
    ]
    (folder / "users.json").write_text(json.dumps({"identities": users}))
    flags = {
        **ports,
        **dict.fromkeys(["ip", "ip.bind", "s3.ip.bind", "metricsIp"], "127.0.0.1"),
        "dir": ".",
        "s3": "true",
        "s3.config": "users.json",
        "s3.iam": "false",
        "s3.port.iceberg": 0,
        "s3.localSocket": "s3.sock",
        "filer.localSocket": "filer.sock",
        "master.telemetry": "false",
        "master.peers": "none",  # no election to wait for
        "master.volumeSizeLimitMB": 64,
        "volume.max": 32,
        "volume.minFreeSpace": 0,
    }
    command = [PROGRAM, "server", *(f"-{flag}={value}" for flag, value in flags.items())]
    with (folder / "log").open("wb") as log:
        own = {"HOME": os.fspath(folder), "TMPDIR": os.fspath(folder), "GOMAXPROCS": "1"}
        own["WEED_MASTER_VOLUME_GROWTH_COPY_1"] = "1"  # one volume for the bucket, not seven
        process = subprocess.Popen(command, cwd=folder, env=own, stdout=log, stderr=log)
    try:
        deadline = time.monotonic() + 60
        while not (
            _status(ports["s3.port"], "GET", "/status") == 200
            and _status(ports["filer.port"], "POST", f"/buckets/{bucket}/") == 201
        ):
            assert process.poll() is None, (folder / "log").read_text()
            assert time.monotonic() < deadline, (folder / "log").read_text()
            time.sleep(0.05)
        endpoint = f"http://127.0.0.1:{ports['s3.port']}"
        yield (
            process,
            {
                "AWS_ENDPOINT_URL": endpoint,
                "AWS_ALLOW_HTTP": "true",
                "AWS_ACCESS_KEY_ID": KEY,
                "AWS_SECRET_ACCESS_KEY": SECRET,
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
                # obstore has no switch for the lookup, only this setting of where it goes.
                "AWS_METADATA_ENDPOINT": endpoint,
                "NO_PROXY": "127.0.0.1",
            },
        )
    finally:
        process.kill()
        process.wait()
        for service in _SERVICES:  # no flag moves these sockets
            port = ports[f"{service}.port.grpc"]
            Path(f"/tmp/seaweedfs-{service}-grpc-{port}.sock").unlink(missing_ok=True)
