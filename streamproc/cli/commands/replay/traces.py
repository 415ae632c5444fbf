"""`streamproc replay --since TIME`"""

import argparse
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial
from typing import cast

import orjson

from streamproc.batch.batch_evaluator import load_settings_with_overrides
from streamproc.cli.commands.replay.progress import read_batches_with_progress
from streamproc.cli.main import EXIT_INTERRUPTED
from streamproc.cli.output import format_count, print_status
from streamproc.common.errors import StreamprocError
from streamproc.core.contracts.records import DecisionDict, format_time, get_partition_key
from streamproc.evaluation.judge import Judge
from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.kafka.topic_reader import TopicReader
from streamproc.policy.policy import Policies
from streamproc.replay.backlog import WaitingNotices
from streamproc.replay.plan import Planner, ReplayRate
from streamproc.replay.replay_judge import ReplayJudge
from streamproc.replay.selection import SelectedTrace, TraceFilter
from streamproc.replay.traces import ReplayStatistics, TraceReplay
from streamproc.settings import Settings
from streamproc.store import open_store


def replay_traces(arguments: argparse.Namespace) -> int:
    settings = load_settings_with_overrides(None, arguments.policy)
    policies = _pin_policy(settings.policy.load_policies(), arguments.policy_id)
    started_at = format_time(arguments.resume.timestamp() if arguments.resume else time.time())
    rate = _get_sample_rate(arguments, settings)
    uses_rule_rates = rate != 0 and arguments.sample_rate is None and not arguments.unjudged
    rules = policies.rule_options if uses_rule_rates else ()
    cluster = KafkaClientFactory(settings)
    TopicAdmin(cluster).check_topics(["raw-traces", "waiting", "decisions", "judge-usage"])
    with ExitStack() as cleanup:
        store = cleanup.enter_context(open_store(settings.store))
        planner = Planner(policies, rate, arguments.unjudged, started_at, rules, store)
        trace_filter = TraceFilter(
            arguments.since, arguments.until, arguments.prompt or (), arguments.model, arguments.application
        )
        cleanup.callback(trace_filter.close)
        reader = cleanup.enter_context(closing(TopicReader(cluster, "raw-traces", trace_filter.arrived_since)))
        if reader.may_be_truncated:
            print_status(f"{reader.name} may no longer hold the start of this range")
        notices = WaitingNotices(partial(TopicReader, cluster, "waiting", trace_filter.arrived_since))
        cleanup.callback(notices.close)
        batches = (list(trace_filter.select_traces(records)) for records in read_batches_with_progress(reader))
        if arguments.dry_run:
            return _print_forecast(
                TraceReplay(planner, store, lambda _: None, notices), batches, Judge(policies, settings), settings
            )
        producer = BufferedProducer(cluster)
        replay_judge = cleanup.enter_context(closing(ReplayJudge(policies, settings, cluster, producer)))
        replay = TraceReplay(planner, store, _print_decision if arguments.trial else _build_sender(producer), notices)
        is_complete = False
        try:
            try:
                reached_end = replay.run(batches, replay_judge, _stop_on_signals())
            finally:
                producer.flush_and_verify()
            is_complete = reached_end
        finally:
            _print_summary(replay.statistics, policies, "tried" if arguments.trial else "replayed")
            if not (is_complete or arguments.trial):
                times = {"--since": arguments.since, "--until": arguments.until}
                range_options = " ".join(f"{flag} {timestamp:%FT%TZ}" for flag, timestamp in times.items() if timestamp)
                print_status(f"to resume, repeat the command with {range_options} --resume {started_at}")
    if replay_judge.error:
        raise replay_judge.error
    return 0 if is_complete else EXIT_INTERRUPTED


def _pin_policy(policies: Policies, policy_id: str | None) -> Policies:
    if policy_id is None:
        return policies
    if policy := policies.get_policy(policy_id):
        return replace(policies, default=policy, rules=())
    known_policies = ", ".join(f"{policy.id} ({policy.name})" for policy in policies.all)
    raise StreamprocError(
        f"unknown policy id {policy_id!r}, expected one of {known_policies}; "
        "pass the --policy file and the variables that define it"
    )


def _get_sample_rate(arguments: argparse.Namespace, settings: Settings) -> ReplayRate:
    if arguments.sample_rate is not None:
        return cast(ReplayRate, arguments.sample_rate)
    rate = settings.budget.sample_rate
    # At the workers' own rate, --unjudged would skip exactly the traces that they skipped.
    return 1.0 if rate == "auto" or arguments.unjudged else rate


def _build_sender(producer: BufferedProducer) -> Callable[[DecisionDict], None]:
    return lambda decision: producer.send_record("decisions", orjson.dumps(decision), get_partition_key(decision))


def _print_decision(decision: DecisionDict) -> None:
    sys.stdout.buffer.write(orjson.dumps(decision, option=orjson.OPT_APPEND_NEWLINE))


def _stop_on_signals() -> threading.Event:
    stop_event = threading.Event()

    def handle_signal(signal_number: int, _: object) -> None:
        stop_event.set()
        signal.signal(signal_number, signal.SIG_DFL)  # a second signal terminates immediately

    signal.signal(signal.SIGINT, handle_signal)
    signal.signal(signal.SIGTERM, handle_signal)
    return stop_event


def _print_forecast(
    replay: TraceReplay, batches: Iterable[list[SelectedTrace]], judge: Judge, settings: Settings
) -> int:
    jobs, total = replay.estimate_usage(batches, judge)
    limits = settings.budget
    minutes = max(total.calls / limits.requests_per_minute, total.quota_tokens / limits.tokens_per_minute)
    cost = "an unknown cost" if judge.unpriced_models else f"about ${total.cost_usd:,.2f}"
    print_status(
        f"{format_count(jobs, 'trace')} would go to the judge: {format_count(total.calls, 'call')}, {cost}, "
        f"and {minutes:,.1f} minutes with the whole quota"
    )
    print_status(f"{format_count(replay.statistics.changes.total(), 'trace')} would be decided without it")
    _print_skipped_counts(replay.statistics)
    return 0


def _print_summary(statistics: ReplayStatistics, policies: Policies, verb: str) -> None:
    policy_ids = ", ".join(dict.fromkeys(policy.id for policy in policies.all))
    print_status(f"{verb} {format_count(statistics.changes.total(), 'trace')} under policy {policy_ids}")
    for (before, after), count in statistics.changes.most_common():
        print_status(f"{count:>9,}  {before} -> {after}")
    _print_skipped_counts(statistics)
    print_status(f"judge cost: ${statistics.cost_usd:,.4f}")


def _print_skipped_counts(statistics: ReplayStatistics) -> None:
    if statistics.reused_count:
        print_status(f"{statistics.reused_count:>9,}  decided from stored scores, without a call")
    if statistics.carried_review_count:
        print_status(f"{statistics.carried_review_count:>9,}  reviewer's verdict carried over from another policy")
    if statistics.reweighted_count:
        print_status(f"{statistics.reweighted_count:>9,}  same verdict, weighted for the new sample rate")
    for reason, count in statistics.skipped.most_common():
        print_status(f"{count:>9,}  skipped: {reason}")
