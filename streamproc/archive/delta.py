"""All calls to `deltalake`. Every operation opens the table's latest version, so all are thread-safe."""

import os
import shutil
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, cast
from uuid import uuid4

import deltalake
from arro3.core import Array, DataType, RecordBatchReader, Table, list_array
from deltalake import BloomFilterProperties, ColumnProperties, DeltaTable, QueryBuilder, WriterProperties
from deltalake.exceptions import DeltaError, TableNotFoundError
from deltalake.schema import ArrayType, PrimitiveType

from streamproc.archive.errors import ArchiveMissingError, ArchiveUnavailableError
from streamproc.archive.tables import PARTITION_COLUMN, ColumnType, Row, TableDefinition

_TABLE_PROPERTIES = {
    # The log would otherwise hold the smallest and largest text of each file, beyond the reach of erasure.
    "delta.dataSkippingStatsColumns": "timestamp,received_at,written_at,erased_at",
    "delta.logRetentionDuration": "interval 1 hours",
    "delta.deletedFileRetentionDuration": "interval 2 hours",
    "delta.checkpointInterval": "20",
}
_FENCE_PROPERTY = "streamproc.fence"
_PARTIAL_FILES = "day=*/*#*"  # a killed writer leaves `NAME#1`, which `vacuum` does not list
_UNUSED_FILE_HOURS = 1
_MAX_ROW_GROUP_ROWS = 20_000
_MAX_ROW_GROUP_BYTES = 32 * 2**20
_MAX_PAGE_BYTES = 2**18  # reading one trace decompresses one page of each column
_LOOKUP_COLUMNS = ("trace_key", "session_key", "user_key")
_QUERY_CONFIG = {
    "datafusion.execution.parquet.pushdown_filters": "true",
    "datafusion.execution.parquet.reorder_filters": "true",
}
_ARROW_TYPES = {
    "string": DataType.large_string(),
    "long": DataType.int64(),
    "double": DataType.float64(),
    "boolean": DataType.bool(),
}


class DeltaStorage:
    """The tables under a directory or an S3 prefix. Raises `ArchiveUnavailableError`."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._directory = None if url.startswith("s3://") else Path(url)
        self._options = {} if self._directory else _build_s3_options(os.environ)

    def create_table(self, table: TableDefinition) -> None:
        """Does nothing if the table exists."""
        with suppress(ArchiveMissingError), self._open_table(table):
            return
        fields = [deltalake.Field(name, _build_delta_type(type_name)) for name, type_name in table.columns.items()]
        with self._translate_errors():
            if self._directory:
                self._directory.mkdir(0o700, parents=True, exist_ok=True)
                (self._directory / table.name).mkdir(0o700, exist_ok=True)
            DeltaTable.create(
                self._get_uri(table),
                deltalake.Schema(fields),
                "ignore",
                PARTITION_COLUMN,
                configuration=_TABLE_PROPERTIES,
                storage_options=self._options,
            )
            self._restrict_permissions(table)

    def append_rows(self, table: TableDefinition, rows: Sequence[Row]) -> None:
        data = _build_table(table, rows)
        with self._modify_table(table) as delta_table:
            deltalake.write_deltalake(
                delta_table, data, mode="append", writer_properties=_build_writer_properties(table)
            )

    def replace_rows(self, table: TableDefinition, version: int, predicate: str, rows: Sequence[Row]) -> None:
        """Replace the rows that meet `predicate` in one commit, which fails unless it directly follows `version`."""
        with self._modify_table(table) as delta_table:
            delta_table.load_as_version(version)
            deltalake.write_deltalake(
                delta_table,
                _build_table(table, rows),
                mode="overwrite",
                predicate=predicate,
                writer_properties=_build_writer_properties(table),
                commit_properties=deltalake.CommitProperties(max_commit_retries=0),
            )

    def read_version(self, table: TableDefinition) -> int:
        with self._open_table(table) as delta_table:
            return delta_table.version()

    def open_session(self, tables: Mapping[str, TableDefinition]) -> QueryBuilder:
        """Register the latest version of each table under its key."""
        session = QueryBuilder(_QUERY_CONFIG)
        for name, table in tables.items():
            with self._open_table(table) as delta_table:
                session.register(name, delta_table)
        return session

    def execute_query(self, session: QueryBuilder, sql: str, setup: Sequence[str]) -> Iterator[list[Row]]:
        """Yield the result in batches."""
        with self._translate_errors():
            for statement in setup:
                session.execute(statement).read_all()
            reader: RecordBatchReader = session.execute(sql)
            for batch in reader:
                yield cast(list[Row], batch.to_struct_array().to_pylist())  # arro3 annotates it as an ndarray

    def list_files(self, table: TableDefinition) -> list[tuple[str, int]]:
        """Return the day and the size in bytes of each file of the latest version."""
        with self._open_table(table) as delta_table:
            files = delta_table.get_add_actions(flatten=True)
        if not files.num_rows:
            return []
        return list(zip(files["partition.day"].to_pylist(), files["size_bytes"].to_pylist(), strict=True))

    def erase_rows(self, table: TableDefinition, rows: Sequence[Row], erased_at: str) -> None:
        """Clear the text of every row that has the `content_key` of one of `rows`, within their days."""
        days = ", ".join({f"'{row[PARTITION_COLUMN]}'" for row in rows})
        keys = ", ".join({str(row["content_key"]) for row in rows})
        updates = {
            name: f"coalesce({source}, {name})" if source else "NULL" for name, source in table.erased_columns.items()
        }
        with self._modify_table(table) as delta_table:
            delta_table.update(
                updates | {"erased_at": f"'{erased_at}'"},
                predicate=f"day IN ({days}) AND content_key IN ({keys}) AND erased_at IS NULL",
                writer_properties=_build_writer_properties(table),
            )

    def compact_days(self, table: TableDefinition, days: list[str], target_bytes: int) -> None:
        with self._modify_table(table) as delta_table:
            delta_table.optimize.compact(
                [(PARTITION_COLUMN, "in", days)],
                target_bytes,
                max_concurrent_tasks=1,
                writer_properties=_build_writer_properties(table),
            )

    def delete_rows(self, table: TableDefinition, predicate: str) -> None:
        with self._modify_table(table) as delta_table:
            delta_table.delete(predicate, writer_properties=_build_writer_properties(table))

    def delete_days_before(self, table: TableDefinition, day: str) -> None:
        """Their files are deleted by a call at least `_UNUSED_FILE_HOURS` later, so that running queries finish."""
        has_expired_files = any(file_day < day for file_day, _ in self.list_files(table))
        with self._modify_table(table) as delta_table:
            if has_expired_files:
                delta_table.delete(f"day < '{day}'")
            self._delete_unused_files(table, delta_table)

    def delete_unused_files(self, table: TableDefinition) -> None:
        with self._modify_table(table) as delta_table:
            self._delete_unused_files(table, delta_table)

    def delete_old_versions(self, table: TableDefinition) -> None:
        """Delete at once every file that the latest version does not use. A running write may have to be retried."""
        with self._modify_table(table) as delta_table:
            delta_table.vacuum(retention_hours=0, dry_run=False, enforce_retention_duration=False)
            if paths := self._list_unused_files(table, delta_table):
                # These could belong to running writes. A change of metadata makes each of their commits fail.
                delta_table.alter.set_table_properties({_FENCE_PROPERTY: str(uuid4())}, raise_if_not_exists=False)
                delta_table.update_incremental()
                for path in paths & self._list_unused_files(table, delta_table):
                    if self._directory:
                        (self._directory / table.name / path).unlink(missing_ok=True)
                    else:
                        _delete_objects(f"{self._get_uri(table)}/{path}")

    def delete_table(self, table: TableDefinition) -> None:
        with self._open_table(table):  # raises for anything that is not a Delta table
            if self._directory:
                shutil.rmtree(self._directory / table.name)
            else:
                _delete_objects(f"{self._get_uri(table)}/")

    def _list_unused_files(self, table: TableDefinition, delta_table: DeltaTable) -> set[str]:
        paths = set(delta_table.vacuum(0, dry_run=True, enforce_retention_duration=False, full=True))
        if self._directory:
            directory = self._directory / table.name
            paths.update(str(path.relative_to(directory)) for path in directory.glob(_PARTIAL_FILES))
        return paths

    def _delete_unused_files(self, table: TableDefinition, delta_table: DeltaTable) -> None:
        """Includes the files of writes that were never committed. A newer one could belong to a running write."""
        delta_table.vacuum(_UNUSED_FILE_HOURS, dry_run=False, enforce_retention_duration=False, full=True)
        if self._directory:
            for path in (self._directory / table.name).glob(_PARTIAL_FILES):
                with suppress(FileNotFoundError):
                    if path.stat().st_mtime < time.time() - _UNUSED_FILE_HOURS * 3600:
                        path.unlink()

    @contextmanager
    def _modify_table(self, table: TableDefinition) -> Iterator[DeltaTable]:
        with self._open_table(table) as delta_table:
            try:
                yield delta_table
            finally:
                self._restrict_permissions(table)

    @contextmanager
    def _open_table(self, table: TableDefinition) -> Iterator[DeltaTable]:
        with self._translate_errors():
            if self._directory and not (self._directory / table.name).exists():
                raise TableNotFoundError
            yield DeltaTable(self._get_uri(table), storage_options=self._options)

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except TableNotFoundError:
            raise ArchiveMissingError(
                f"no archive at {self._url}: check STREAMPROC_ARCHIVE, or run `streamproc setup` or `evaluate --save`"
            ) from None
        except Exception as error:
            # An error in a stream of batches has no class of its own.
            if not (isinstance(error, DeltaError | OSError) or type(error) is Exception):
                raise
            cause = " ".join(str(error).split())[:500]
            raise ArchiveUnavailableError(f"cannot use the archive {self._url}: {cause}") from error

    def _get_uri(self, table: TableDefinition) -> str:
        return (self._directory / table.name).as_uri() if self._directory else f"{self._url}/{table.name}"

    def _restrict_permissions(self, table: TableDefinition) -> None:
        """`deltalake` creates files under the process's umask. Until this call, the table's directory protects them."""
        if self._directory is None:
            return
        for directory, _, names in os.walk(self._directory / table.name):
            for path, mode in ((directory, 0o700), *((f"{directory}/{name}", 0o600) for name in names)):
                with suppress(FileNotFoundError):  # another writer renamed or vacuumed it
                    if os.stat(path).st_mode & 0o077:  # noqa: PTH116 (faster, for thousands of files)
                        Path(path).chmod(mode)


def _build_writer_properties(table: TableDefinition) -> WriterProperties:
    text = ColumnProperties(dictionary_enabled=False, statistics_enabled="NONE")
    bloom_filter = BloomFilterProperties(True, fpp=0.002, ndv=_MAX_ROW_GROUP_ROWS)
    lookup = ColumnProperties(dictionary_enabled=False, bloom_filter_properties=bloom_filter)
    return WriterProperties(
        data_page_size_limit=_MAX_PAGE_BYTES,
        write_batch_size=64,  # the page size is checked once per batch
        max_row_group_size=_MAX_ROW_GROUP_ROWS,
        max_row_group_bytes=_MAX_ROW_GROUP_BYTES,
        compression="ZSTD",
        compression_level=1,
        column_properties=dict.fromkeys(table.text_columns, text) | dict.fromkeys(_LOOKUP_COLUMNS, lookup),
    )


def _delete_objects(uri: str) -> None:
    """Delete the objects whose URI starts with `uri`. `deltalake` cannot drop a table or delete one file."""
    import boto3
    from botocore.exceptions import BotoCoreError, ClientError

    bucket, _, prefix = uri.removeprefix("s3://").partition("/")
    try:
        boto3.resource("s3").Bucket(bucket).objects.filter(Prefix=prefix).delete()
    except (BotoCoreError, ClientError) as error:
        raise OSError(str(error)) from error


def _build_s3_options(environment: Mapping[str, str]) -> dict[str, str]:
    options = {"max_retries": "2"}  # the caller retries, and reports the outage
    if endpoint := environment.get("AWS_ENDPOINT_URL_S3") or environment.get("AWS_ENDPOINT_URL"):
        options |= {"AWS_ENDPOINT_URL": endpoint, "AWS_ALLOW_HTTP": str(endpoint.startswith("http://")).lower()}
    return options


def _build_delta_type(type_name: str) -> PrimitiveType | ArrayType:
    if type_name.startswith("array<"):
        return ArrayType(PrimitiveType(type_name[6:-1]))
    return PrimitiveType(type_name)


def _build_table(table: TableDefinition, rows: Sequence[Row]) -> Table:
    return Table.from_pydict(
        {name: _build_array([row.get(name) for row in rows], kind) for name, kind in table.columns.items()}
    )


def _build_array(values: list[Any], type_name: ColumnType) -> Array:
    if type_name == "timestamp":
        return Array(values, DataType.int64()).cast(DataType.timestamp("us", tz="UTC"))
    if type_name.startswith("array<"):
        offsets = Array(list(accumulate((len(value or ()) for value in values), initial=0)), DataType.int32())
        return list_array(
            offsets, Array(list(chain.from_iterable(filter(None, values))), _ARROW_TYPES[type_name[6:-1]])
        )
    return Array(values, _ARROW_TYPES[type_name])
