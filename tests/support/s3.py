"""An S3 server on loopback: SeaweedFS."""

import contextlib
import json

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.support.processes import Process, reserve_port
from tests.support.services import require_program

BUCKET = "tests"
_IDENTITY = {"name": "test", "credentials": [{"accessKey": "testing", "secretKey": "testing"}], "actions": ["Admin"]}


@contextlib.contextmanager
def serve_s3(directory):
    """Yield a boto3 client of the server, which has `BUCKET`."""
    (directory / "identities.json").write_text(json.dumps({"identities": [_IDENTITY]}))
    ports = {
        f"{part}.port{kind}": reserve_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    options = ports | {
        "ip": "127.0.0.1",
        "ip.bind": "127.0.0.1",
        "dir": ".",
        "master.telemetry": "false",
        "master.peers": "none",
        "master.volumeSizeLimitMB": 64,
        "volume.max": 200,
        "filer.localSocket": "filer.sock",
        "s3": "true",
        "s3.config": "identities.json",
        "s3.localSocket": "s3.sock",
        "s3.port.iceberg": 0,
    }
    command = [require_program("weed"), "server", *(f"-{name}={value}" for name, value in options.items())]
    config = Config(retries={"total_max_attempts": 1})
    client = boto3.client("s3", endpoint_url=f"http://127.0.0.1:{ports['s3.port']}", config=config)

    def can_write():
        try:
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=BUCKET)
            return client.put_object(Bucket=BUCKET, Key="probe", Body=b"probe")
        except (BotoCoreError, ClientError):
            return False

    with Process(command, directory / "weed.log", cwd=directory) as server:
        server.wait_for_port(ports["s3.port"])
        server.wait_until(can_write, "S3 to accept writes")
        yield client
