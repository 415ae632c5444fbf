"""Prints each failed trace, from an ordinary Faust app.

python examples/faust_app.py worker --without-web
"""

import os

import faust

import streamproc

app = faust.App(
    os.environ.get("STREAMPROC_NAMESPACE", "") + "failure-printer",
    broker=[f"kafka://{address}" for address in os.environ.get("STREAMPROC_KAFKA", "localhost:9092").split(",")],
    topic_disable_leader=True,
    web_bind="127.0.0.1",  # `worker` overrides web_enabled, and by default listens on every interface
)
topics = streamproc.get_topics(app)


@app.agent(topics["decisions"])
async def print_failures(decisions):
    async for decision in decisions:
        if decision["overall_status"] == "FAIL":
            print(f"FAIL {decision['trace_id']!r} {decision['reasons']}")


if __name__ == "__main__":
    app.main()
