import time
from functools import partial

from streamproc.alerts.drift_condition import find_drift_changes
from streamproc.alerts.webhook import AlertWebhook
from streamproc.core.contracts.records import format_time
from streamproc.insights.drift_detection import ApplicationDrift, Drift
from streamproc.store import open_store
from tests.support.polling import wait_until
from tests.support.stores import make_decisions, save_aggregates

BEGAN, ENDED = ("drift", "firing"), ("drift", "resolved")


def test_drift_is_announced_once_while_it_varies_around_the_threshold(webhook_stub, sqlite_store):
    def announce_drops(*drops):
        applications = [
            ApplicationDrift(application="shop", traces=1, drop=drop, window_hours=2, reference="past_week")
            for drop in drops
        ]
        changes = partial(find_drift_changes, Drift(applications=applications, versions=[]))
        AlertWebhook(webhook_stub.webhook_url, sqlite_store).announce_changes(changes)

    for drop in (None, 0, 0.019, 0.03, 0.015, 0.03, None):
        announce_drops(drop)
    assert webhook_stub.events == [BEGAN]
    for drops in ([0], [0], [0.2], [], []):
        announce_drops(*drops)
    assert webhook_stub.events == [BEGAN, ENDED] * 2
    assert "no trace for 24 hours" in webhook_stub.payloads[-1]["text"]


def test_store_worker_announces_drift_after_a_prompt_change(judged_pipeline, webhook_stub):
    with open_store(judged_pipeline.settings.store) as store:
        for days_ago, status in ((1, "PASS"), (0, "FAIL")):
            fields = {"timestamp": format_time(time.time() - days_ago * 86_400), "prompt_version": status}
            save_aggregates(store, make_decisions(100, status, application="shop", **fields))
    judged_pipeline.start_worker("store", STREAMPROC_ALERT_WEBHOOK=webhook_stub.webhook_url)
    [payload] = wait_until(lambda: webhook_stub.payloads, "the alert")
    assert payload["text"].startswith("Drift: the pass rate of application 'shop' is at least 9")
