"""The backend on two DynamoDB tables."""

import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING

from streamproc.store.backends.dynamodb_client import CONCURRENCY, DynamoDBClient
from streamproc.store.backends.dynamodb_responses import CONDITION_FAILED, DynamoDBError, Message
from streamproc.store.backends.dynamodb_tables import TTL_ATTRIBUTE, build_table_definitions, get_table_name
from streamproc.store.backends.protocol import RetryWrite, RowTransform
from streamproc.store.errors import RejectedItem, StoreUnavailable
from streamproc.store.tables import (
    DECISION_INDEX,
    DECISIONS,
    NUMBER_COLUMNS,
    TOTALS,
    DecisionRow,
    KeyRange,
    Row,
    Table,
    TotalsRow,
)

if TYPE_CHECKING:
    from streamproc.store.backends.dynamodb_writer import DynamoDBWriter

_BATCH_SIZE = 25
_TABLE_TIMEOUT_S = 300


class DynamoDB:
    def __init__(self, store_name: str, retry_write: RetryWrite) -> None:
        self._retry_write = retry_write
        self._store_name = store_name
        self._client = DynamoDBClient(store_name)
        self._executor = ThreadPoolExecutor(CONCURRENCY, "dynamodb")

    def create_tables(self) -> None:
        definitions = build_table_definitions(self._store_name)
        for definition in definitions:
            if self._describe_table(definition["TableName"]) is None:
                self._client.call_ignoring_error("ResourceInUseException", "create_table", definition)
        for definition in definitions:
            self._wait_for_status(definition["TableName"], ("ACTIVE", "UPDATING"))
        self.check_tables()  # before TTL is enabled, because a table could belong to another application
        for definition in definitions:
            self._enable_ttl(definition["TableName"])

    def delete_tables(self) -> None:
        definitions = [
            definition
            for definition in build_table_definitions(self._store_name)
            if self._describe_table(definition["TableName"])
        ]
        for definition in definitions:
            self._check_key_schema(definition)
        for definition in definitions:
            self._client.call_operation("delete_table", {"TableName": definition["TableName"]})
        for definition in definitions:
            self._wait_for_status(definition["TableName"], (None,))

    def check_tables(self) -> None:
        for definition in build_table_definitions(self._store_name):
            self._check_key_schema(definition)

    def close(self) -> None:
        self._executor.shutdown()
        self._client.close()

    def put_rows(self, table: Table[Row], rows: Sequence[Row]) -> list[RejectedItem]:
        table_name = get_table_name(self._store_name, table)
        batches = [range(len(rows))[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE)]
        row_errors = {}
        while batches:
            requests = (
                {
                    "RequestItems": {
                        table_name: [{"PutRequest": {"Item": _encode_item(table, rows[index])}} for index in batch]
                    }
                }
                for batch in batches
            )
            errors = self._writer.send_writes("BatchWriteItem", requests)
            # One invalid item fails its whole batch, so bisect until the item is isolated.
            halves = []
            for batch_index, error in errors.items():
                batch = batches[batch_index]
                if len(batch) == 1:
                    row_errors[batch.start] = error
                else:
                    halves += [batch[: len(batch) // 2], batch[len(batch) // 2 :]]
            batches = halves
        return self._list_rejected_items(row_errors)

    def put_if_absent(self, table: Table[Row], row: Row) -> bool:
        condition = {"ConditionExpression": f"attribute_not_exists({table.partition_column})"}
        error = self._writer.send_writes("PutItem", [self._build_put_request(table, row) | condition]).get(0)
        if error and error.code != CONDITION_FAILED:
            raise error
        return error is None

    def put_unless_older(self, rows: Sequence[TotalsRow]) -> list[RejectedItem]:
        return self._put_by_sequence(TOTALS, rows, (row.sequence or 0 for row in rows))

    def put_decisions_unless_older(self, rows: Sequence[DecisionRow], sequences: Sequence[int]) -> list[RejectedItem]:
        return self._put_by_sequence(DECISIONS, rows, sequences)

    def rewrite_decisions(self, ranges: Sequence[KeyRange], transform: RowTransform) -> list[RejectedItem]:
        plain_rows, sequenced_rows, sequences = [], [], []
        for item in chain.from_iterable(self._query_ranges(DECISIONS, ranges)):
            if (row := transform(_decode_item(DECISIONS, item))) is None:
                continue
            if "sequence" in item:
                sequenced_rows.append(row)
                sequences.append(int(item["sequence"]["N"]))
            else:
                plain_rows.append(row)
        return self.put_rows(DECISIONS, plain_rows) + self._put_by_sequence(DECISIONS, sequenced_rows, sequences)

    def read_ranges(self, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Row]]:
        return [[_decode_item(table, item) for item in items] for items in self._query_ranges(table, ranges)]

    def delete_earlier_versions(self, rows: Sequence[TotalsRow]) -> None:
        """A delete costs as much as a write, whereas TTL expiry is free."""

    def wipe_free_space(self) -> None:
        """DynamoDB gives no access to an overwritten item."""

    @cached_property
    def _writer(self) -> "DynamoDBWriter":
        # aiohttp is slow to import, and most commands only read.
        from streamproc.store.backends.dynamodb_writer import DynamoDBWriter

        return DynamoDBWriter(self._store_name, self._client.region, self._client.endpoint_url, self._retry_write)

    def _put_by_sequence(self, table: Table[Row], rows: Sequence[Row], sequences: Iterable[int]) -> list[RejectedItem]:
        if not rows:
            return []
        requests = (
            _add_sequence_condition(self._build_put_request(table, row), sequence)
            for row, sequence in zip(rows, sequences, strict=True)
        )
        errors = self._writer.send_writes("PutItem", requests)
        return self._list_rejected_items(
            {index: error for index, error in errors.items() if error.code != CONDITION_FAILED}
        )

    def _list_rejected_items(self, errors: dict[int, DynamoDBError]) -> list[RejectedItem]:
        if errors:
            self.check_tables()  # a table with another key schema rejects valid items too
        return [RejectedItem(index, f"DynamoDB rejected the item: {error.code}") for index, error in errors.items()]

    def _build_put_request(self, table: Table[Row], row: Row) -> Message:
        return {"TableName": get_table_name(self._store_name, table), "Item": _encode_item(table, row)}

    def _query_ranges(self, table: Table[Row], ranges: Sequence[KeyRange]) -> list[list[Message]]:
        if len(ranges) < 2:
            return [self._query_range(table, key_range) for key_range in ranges]
        futures = [self._executor.submit(self._query_range, table, key_range) for key_range in ranges]
        for future in wait(futures, return_when="FIRST_EXCEPTION").not_done:
            future.cancel()
        wait(futures)
        return [future.result() for future in futures if not future.cancelled()]

    def _query_range(self, table: Table[Row], key_range: KeyRange) -> list[Message]:
        condition = f"{table.partition_column} = :partition AND {table.sort_column} BETWEEN :low AND :high"
        request: Message = {
            "TableName": get_table_name(self._store_name, table),
            "KeyConditionExpression": condition,
            "ExpressionAttributeValues": {
                ":partition": {"S": key_range.partition},
                ":low": {"S": key_range.low},
                ":high": {"S": key_range.high},
            },
            "ScanIndexForward": False,
            **({"IndexName": table.name} if table.name == DECISION_INDEX.name else {"ConsistentRead": True}),
        }
        items: list[Message] = []
        while True:
            if key_range.limit:
                request["Limit"] = key_range.limit - len(items)
            response = self._client.call_operation("query", request, "Items")
            items += response["Items"]
            if len(items) == key_range.limit or "LastEvaluatedKey" not in response:
                return items
            request["ExclusiveStartKey"] = response["LastEvaluatedKey"]

    def _describe_table(self, name: str) -> Message | None:
        response = self._client.call_ignoring_error(
            "ResourceNotFoundException", "describe_table", {"TableName": name}, "Table"
        )
        return response and response["Table"]

    def _check_key_schema(self, definition: Message) -> None:
        name = definition["TableName"]
        description = self._client.call_operation("describe_table", {"TableName": name}, "Table")["Table"]
        actual, expected = _list_keys(description), _list_keys(definition)
        if not set(expected) <= set(actual):
            raise StoreUnavailable(
                f"DynamoDB table {name} has key schema [{', '.join(actual)}], expected [{', '.join(expected)}]; "
                "set STREAMPROC_STORE to a new table name"
            )

    def _wait_for_status(self, name: str, statuses: tuple[str | None, ...]) -> None:
        deadline = time.monotonic() + _TABLE_TIMEOUT_S
        while (status := (self._describe_table(name) or {}).get("TableStatus")) not in statuses:
            if time.monotonic() > deadline:
                raise StoreUnavailable(f"DynamoDB table {name} is still {status} after {_TABLE_TIMEOUT_S} s")
            time.sleep(0.2)

    def _enable_ttl(self, name: str) -> None:
        unsupported = "UnknownOperationException"  # DynamoDB emulators have no TTL
        request: Message = {"TableName": name}
        response = self._client.call_ignoring_error(
            unsupported, "describe_time_to_live", request, "TimeToLiveDescription"
        )
        if response and response["TimeToLiveDescription"]["TimeToLiveStatus"] == "DISABLED":
            request["TimeToLiveSpecification"] = {"Enabled": True, "AttributeName": TTL_ATTRIBUTE}
            self._client.call_ignoring_error(unsupported, "update_time_to_live", request)


def _add_sequence_condition(request: Message, sequence: int) -> Message:
    value = {"N": str(sequence)}
    return request | {
        "Item": request["Item"] | {"sequence": value},
        "ConditionExpression": "attribute_not_exists(#sequence) OR #sequence <= :sequence",
        "ExpressionAttributeNames": {"#sequence": "sequence"},
        "ExpressionAttributeValues": {":sequence": value},
    }


def _list_keys(description: Message) -> list[str]:
    """Return the keys of a table and its indexes, such as `trace_id HASH` and `lists.list_id HASH`."""
    schemas = {"": description["KeySchema"]}
    schemas |= {f"{index['IndexName']}.": index["KeySchema"] for index in description.get("GlobalSecondaryIndexes", ())}
    return [f"{prefix}{key['AttributeName']} {key['KeyType']}" for prefix, keys in schemas.items() for key in keys]


def _encode_item(table: Table[Row], row: Row) -> Message:
    item = {}
    for column, value in zip(table.columns, row):  # noqa: B905 (`strict` costs CPU, and the row defines the columns)
        if value is not None:
            item[column] = {"N": str(value)} if column in NUMBER_COLUMNS else {"S": value}
    return item


def _decode_item(table: Table[Row], item: Message) -> Row:
    return table.row_type._make(
        (int(item[column]["N"]) if column in NUMBER_COLUMNS else item[column]["S"]) if column in item else None
        for column in table.columns
    )
