"""Checks that a whole deployment works, from outside."""

import httpx

from tests.support.polling import wait_until
from tests.support.traces import make_trace

SECRET = "a-secret-for-tests"
TOKENS = f"tester:ingest+read:{SECRET}"


def create_api_client(port, secret=SECRET):
    return httpx.Client(base_url=f"http://127.0.0.1:{port}", headers={"Authorization": f"Bearer {secret}"}, timeout=60)


def wait_for_stored_status(client, trace_id):
    def get_status():
        return client.get(f"/traces/{trace_id}").json().get("overall_status")

    return wait_until(get_status, f"the decision of {trace_id}", timeout_s=120)


def post_trace_and_get_status(client, trace_id, **fields):
    """Post a trace, and wait until the API reads its decision from the store."""
    client.post("/traces", json=make_trace(trace_id=trace_id, **fields)).raise_for_status()
    return wait_for_stored_status(client, trace_id)
