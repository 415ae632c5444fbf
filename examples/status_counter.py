"""Counts the records on `decisions` by status, in a table that stays exact through crashes and rebalances.

cd examples && streamproc worker status_counter:count_statuses
"""

import json

import streamproc


@streamproc.agent("decisions", table="json", table_default=int)
async def count_statuses(batches: streamproc.Batches) -> None:
    async for batch in batches:
        for record in batch:
            try:
                status = str(json.loads(record.value() or b"")["overall_status"])
            except (ValueError, LookupError, TypeError):
                batches.send_dead_letter(record, "invalid_record", "not a decision")
            else:
                batches.table[record.partition(), status] += 1
    print(sorted(batches.table.items()))  # this worker's partitions, on a rebalance or shutdown
