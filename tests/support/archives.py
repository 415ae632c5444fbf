"""Archives in a directory or on S3, and readers that share no code with the writer."""

import tempfile
from pathlib import Path

import boto3
import duckdb
import orjson
import pytest

from streamproc.archive.archive import open_archive
from streamproc.archive.rows import ReceivedTrace
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.settings.store import StoreSettings
from streamproc.store import open_store
from tests.support.s3 import BUCKET
from tests.support.traces import NOW, PSEUDONYM_KEY, make_trace


@pytest.fixture(params=["directory", pytest.param("s3", marks=pytest.mark.service)])
def archive(request, tmp_path, namespace, monkeypatch, clock):
    """Import `clock` along with it."""
    location = None
    if request.param == "s3":
        client = request.getfixturevalue("s3")
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", client.meta.endpoint_url)
        location = f"s3://{BUCKET}/{namespace}archive"
    settings = StoreSettings(url=f"sqlite:///{tmp_path}/store.db", archive=location, pseudonym_key=PSEUDONYM_KEY)
    with open_store(settings, clock) as store:
        store.setup()
        yield open_archive(store)


def make_received_trace(received_at=NOW, **fields):
    trace, content_hash, _ = parse_trace(orjson.dumps(make_trace(**fields)))
    return ReceivedTrace(trace, content_hash, received_at, 0)


def read_files(url):
    """Return the bytes of every file under a directory or an S3 prefix, by relative path."""
    if not url.startswith("s3://"):
        return {str(path.relative_to(url)): path.read_bytes() for path in Path(url).rglob("*") if path.is_file()}
    client, (bucket, _, prefix) = boto3.client("s3"), url.removeprefix("s3://").partition("/")
    keys = [entry["Key"] for entry in client.list_objects_v2(Bucket=bucket, Prefix=prefix).get("Contents", [])]
    return {key[len(prefix) + 1 :]: client.get_object(Bucket=bucket, Key=key)["Body"].read() for key in keys}


def dump_all_files(url):
    """Return the content of every file, whether or not a version uses it, with Parquet decompressed by DuckDB."""
    parts = []
    with tempfile.NamedTemporaryFile() as copy:
        for name, content in read_files(url).items():
            parts.append(content)
            if name.endswith(".parquet"):
                Path(copy.name).write_bytes(content)
                rows = duckdb.sql("SELECT CAST(t AS VARCHAR) FROM read_parquet(?) t", params=[copy.name]).fetchall()
                parts.append(repr(rows).encode())
    return b"".join(parts)


def connect_duckdb(directory):
    """Return a connection with a view of each table. DuckDB replays the log: its Delta extension needs a download."""
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    for table in ("traces", "decisions"):
        actions = (
            f"read_ndjson('{directory}/{table}/_delta_log/*.json', "
            "columns={add: 'STRUCT(path VARCHAR)', remove: 'STRUCT(path VARCHAR)'})"
        )
        paths = connection.sql(f"SELECT add.path FROM {actions} EXCEPT SELECT remove.path FROM {actions}").fetchall()
        files = [f"{directory}/{table}/{path}" for (path,) in paths if path]
        connection.sql(f"CREATE VIEW {table} AS FROM read_parquet({files}, hive_partitioning=true)")
    return connection
