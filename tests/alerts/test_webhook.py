import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from streamproc.alerts.judge_conditions import find_judge_changes
from streamproc.alerts.webhook import AlertWebhook
from streamproc.quota.usage_registry import UsageReport
from streamproc.settings import InvalidSettingError
from tests.support.bedrock_stub import Error, make_scores
from tests.support.judged_pipeline import make_trace_ids
from tests.support.polling import wait_until

PAUSED, RESUMED = ("judge_paused", "firing"), ("judge_paused", "resolved")
SPENT, RENEWED = ("budget_spent", "firing"), ("budget_spent", "resolved")


def announce_reports(webhook_stub, store, *report_fields):
    """Each call stands for another worker, or a restarted one."""
    now_s = store.clock()
    reports = [UsageReport(worker="w", role="judge", day=now_s // 86_400, **fields) for fields in report_fields]
    AlertWebhook(webhook_stub.webhook_url, store).announce_changes(partial(find_judge_changes, reports, now_s))


def test_concurrent_workers_announce_each_change_once(webhook_stub, store):
    for fields in [{"paused_models": ["m"]}, {"is_answered": True}] * 2:
        with ThreadPoolExecutor(4) as executor:
            list(executor.map(partial(announce_reports, webhook_stub, store), [fields] * 8))
    assert webhook_stub.events == [PAUSED, RESUMED] * 2


def test_pause_ends_only_when_calls_succeed_and_no_worker_is_paused(webhook_stub, sqlite_store):
    announce = partial(announce_reports, webhook_stub, sqlite_store)
    announce({"paused_models": ["m"]})
    announce({})
    announce({"paused_models": ["m"]}, {"is_answered": True})
    assert webhook_stub.events == [PAUSED]


def test_budget_alert_ends_on_new_day_or_new_budget_but_not_on_restart(webhook_stub, sqlite_store, clock):
    announce = partial(announce_reports, webhook_stub, sqlite_store)
    announce({"budget_usd": 3, "is_budget_spent": True})
    announce({"budget_usd": 3})
    assert webhook_stub.events == [SPENT]
    announce({"budget_usd": 5})
    announce({"budget_usd": 5, "is_budget_spent": True})
    clock.now += 86_400
    announce({"budget_usd": 5})
    clock.now += 86_399 - clock.now % 86_400
    announce({"budget_usd": 5, "is_budget_spent": True})
    assert webhook_stub.events == [SPENT, RENEWED] * 2


@pytest.mark.parametrize("status", [400, 404, 503])
def test_failed_post_is_retried_and_its_log_omits_the_url(webhook_stub, sqlite_store, clock, caplog, status):
    webhook_stub.status = status
    announce_reports(webhook_stub, sqlite_store, {"paused_models": ["m"]})
    assert caplog.records[-1].cause.startswith(f"STREAMPROC_ALERT_WEBHOOK returned HTTP {status}")
    webhook_stub.status = 200
    for _ in range(2):
        clock.now += 61
        announce_reports(webhook_stub, sqlite_store, {"paused_models": ["m"]})
    assert webhook_stub.events == [PAUSED]


def test_names_cannot_mention_link_or_exceed_the_text_limit(webhook_stub, sqlite_store):
    announce_reports(webhook_stub, sqlite_store, {"paused_models": ["<!channel> <http://x|y>\n&" + "z" * 5000]})
    [payload] = webhook_stub.payloads
    assert "&lt;!channel&gt; &lt;http://x|y&gt;" in payload["text"]
    assert not {"<", "\n"} & set(payload["text"])
    assert (payload["mrkdwn"], payload["blocks"][0]["text"]["type"]) == (False, "plain_text")


def test_invalid_url_error_names_the_variable_only(sqlite_store):
    with pytest.raises(InvalidSettingError, match=r"^STREAMPROC_ALERT_WEBHOOK: the URL must start with http"):
        AlertWebhook("hooks.example/secret", sqlite_store)


def test_workers_announce_pause_resumption_and_spent_budget_once(judged_pipeline, webhook_stub):
    judged_pipeline.stub.respond = lambda body: Error("AccessDeniedException")
    judged_pipeline.start_worker("judge", STREAMPROC_JUDGE_DAILY_BUDGET_USD="0.05")
    for _ in range(2):
        judged_pipeline.start_worker("store", STREAMPROC_ALERT_WEBHOOK=webhook_stub.webhook_url)
    judged_pipeline.send_jobs(["first"])
    wait_until(lambda: webhook_stub.events, "the pause")
    judged_pipeline.stub.respond = make_scores
    judged_pipeline.send_jobs(make_trace_ids(100))
    # A spent budget is not announced in the last 10 minutes of a UTC day.
    expected = {PAUSED, RESUMED, SPENT} if time.time() % 86_400 < 86_400 - 700 else {PAUSED, RESUMED}
    wait_until(lambda: expected <= set(webhook_stub.events), "the other alerts")
    assert len(webhook_stub.events) == len(set(webhook_stub.events))
