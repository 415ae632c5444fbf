import asyncio
import threading

import pytest

import streamproc
from streamproc.runtime.app import run_agent
from streamproc.runtime.status import AgentStatus
from tests.support.polling import wait_until

pytestmark = pytest.mark.apache_kafka


def test_paused_agent_resumes_with_the_partition_with_most_lag(pipeline):
    partitions = []

    @streamproc.agent("judge-jobs")
    async def throttle_records(batches):
        async for batch in batches:
            partitions.append(batch[0].partition())
            batches.set_capacity(0)
            asyncio.get_running_loop().call_later(1.3, batches.set_capacity, 1)  # long enough to be paused

    for partition, record_count in enumerate((50, 50, 200, 50)):
        pipeline.send_records([b"job"] * record_count, "judge-jobs", partition=partition)
    status = AgentStatus()
    thread = threading.Thread(target=run_agent, args=(throttle_records, pipeline.settings, status), daemon=True)
    thread.start()
    try:
        wait_until(lambda: partitions[-2:] == [2, 2], "two batches from partition 2")
    finally:
        status.stop_event.set()
        thread.join(30)
