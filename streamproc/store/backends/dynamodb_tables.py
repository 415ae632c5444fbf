"""The DynamoDB table definitions, which `setup` creates and a CloudFormation template must match."""

from typing import Any

from streamproc.store.tables import DECISION_INDEX, DECISIONS, TOTALS, Table

TTL_ATTRIBUTE = "expires_at"


def get_table_name(store_name: str, table: Table[Any]) -> str:
    return f"{store_name}-totals" if table is TOTALS else store_name


def build_table_definitions(store_name: str) -> list[dict[str, Any]]:
    """Return the arguments of CreateTable, which are also properties of AWS::DynamoDB::Table."""
    key_columns = {*DECISIONS.key_columns, *DECISION_INDEX.key_columns}
    projected_columns = [column for column in DECISION_INDEX.columns if column not in key_columns]
    index = {
        "IndexName": DECISION_INDEX.name,
        "KeySchema": _build_key_schema(DECISION_INDEX),
        "Projection": {"ProjectionType": "INCLUDE", "NonKeyAttributes": projected_columns},
    }
    return [
        _build_definition(store_name, DECISIONS, *DECISION_INDEX.key_columns) | {"GlobalSecondaryIndexes": [index]},
        _build_definition(store_name, TOTALS),
    ]


def _build_definition(store_name: str, table: Table[Any], *index_key_columns: str) -> dict[str, Any]:
    key_columns = (*table.key_columns, *index_key_columns)
    return {
        "TableName": get_table_name(store_name, table),
        "BillingMode": "PAY_PER_REQUEST",
        "AttributeDefinitions": [{"AttributeName": column, "AttributeType": "S"} for column in key_columns],
        "KeySchema": _build_key_schema(table),
    }


def _build_key_schema(table: Table[Any]) -> list[dict[str, str]]:
    return [
        {"AttributeName": table.partition_column, "KeyType": "HASH"},
        {"AttributeName": table.sort_column, "KeyType": "RANGE"},
    ]
