"""A Faust agent as Faust's manual shows one: an event at a time, on Faust's own consumer and producer."""

import faust

from benchmarks.peers import work

app = faust.App(
    work.GROUP,
    broker=f"kafka://{work.BOOTSTRAP}",
    web_enabled=False,
    topic_allow_declare=False,
    topic_disable_leader=True,
    broker_check_crcs=False,
    producer_linger=0.005,
)
raw = {"key_serializer": "raw", "value_serializer": "raw"}
decisions, dead_letters = app.topic(work.DECISIONS, **raw), app.topic(work.DEAD_LETTERS, **raw)


@app.agent(app.topic(work.SOURCE, **raw))
async def evaluate_gates(stream):
    async for event in stream.events():
        try:
            value, key = work.evaluate_record(event.value, int(event.message.timestamp * 1000), event.message.offset)
        except ValueError as error:
            await dead_letters.send(key=event.key, value=event.value, headers={"error": str(error).encode()})
        else:
            await decisions.send(key=key, value=value)


work.tune_garbage_collector()
faust.Worker(app, loglevel="WARNING", quiet=True, redirect_stdouts=False).execute_from_commandline()
