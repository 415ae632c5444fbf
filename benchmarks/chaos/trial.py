"""A pipeline on three brokers, put through a seeded schedule of faults while traces flow."""

import contextlib
import itertools
import math
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import orjson

from benchmarks.chaos import fleet, load, services
from benchmarks.chaos.checker import check_consistency, format_violations
from benchmarks.chaos.drain import STALL_TIMEOUT_S, wait_for_drain
from benchmarks.chaos.policies import PolicySchedule
from benchmarks.speed.harness import BenchmarkHarness
from tests.support.faults import recreate_topic
from tests.support.kafka import KafkaCluster
from tests.support.polling import wait_until

_BURST_EVERY_S = 3
_FAULT_FRACTIONS = {"workers": 0.39, "brokers": 0.02, "store": 0.17, "judge": 0.15, "destination": 0.05, "input": 0.21}
_SETTINGS = {
    "STREAMPROC_SESSION_TIMEOUT_S": str(fleet.SESSION_TIMEOUT_S),
    "STREAMPROC_SPAN_GRACE_S": "1",
    "STREAMPROC_JUDGE_RPM": "100000",
    "STREAMPROC_JUDGE_TPM": "1000000000",
    "STREAMPROC_JUDGE_TIMEOUT_S": "3",
    "STREAMPROC_FORWARD": "langfuse",
    "LANGFUSE_PUBLIC_KEY": "testing",
    "LANGFUSE_SECRET_KEY": "testing",
}


class Trial(contextlib.ExitStack):
    def __init__(self, directory, seed, flood_every=2, brokers=3, sample_rate=0.005):
        super().__init__()
        self.faults = Counter()
        self._seed = seed
        self._blocked_partitions = set()
        with contextlib.ExitStack() as stack:
            self._kafka = stack.enter_context(KafkaCluster(directory / "kafka", brokers))
            self.dynamodb = stack.enter_context(services.DynamoDB())
            self._judge = stack.enter_context(services.Judge())
            self.destination = stack.enter_context(services.Langfuse())
            urls = {
                "AWS_ENDPOINT_URL_DYNAMODB": self.dynamodb.url,
                "AWS_ENDPOINT_URL_BEDROCK_RUNTIME": self._judge.url,
                "LANGFUSE_BASE_URL": self.destination.url,
            }
            self.harness = stack.enter_context(BenchmarkHarness(self._kafka.bootstrap, directory, **_SETTINGS, **urls))
            self.policies = PolicySchedule(directory, sample_rate)
            self.fleet = fleet.Fleet(self.harness.commands, self.policies)
            self.load = load.Load(self.harness.cluster, self.fleet.list_api_urls, seed, flood_every)
            self.push(stack.pop_all())

    def run(self, traces, faults, duration_s, outage_s=60):
        """Traces and each target's faults are spread over the duration, so faults of different targets overlap."""
        if faults:
            self._recreate_source_topic()
        bursts = round(duration_s / _BURST_EVERY_S)
        schedules = [[("traffic", partial(self.load.send_new_traces, math.ceil(traces / bursts)))] * bursts]
        for target, fraction in _FAULT_FRACTIONS.items():
            rng = random.Random(f"{self._seed} {target}")
            schedules.append(
                list(itertools.islice(self._generate_faults(target, rng, outage_s), max(round(faults * fraction), 2)))
            )
        with ThreadPoolExecutor(len(schedules)) as threads:
            list(threads.map(partial(self._run_schedule, trace_count=traces, duration_s=duration_s), schedules))

    def wait_until_drained(self, stall_timeout_s=STALL_TIMEOUT_S):
        """Return the partitions that are blocked."""
        self._blocked_partitions = wait_for_drain(
            self.harness.offsets, self._is_assembled, self.fleet.list_failures, stall_timeout_s
        )
        return self._blocked_partitions

    def check_results(self):
        stats = self.harness.commands.run("stats", "--by", "policy", "--json", timeout_s=STALL_TIMEOUT_S)
        report = check_consistency(
            self.harness.cluster,
            self.load,
            self.dynamodb,
            self.destination,
            self.policies.pass_scores,
            orjson.loads(stats.stdout)["rows"],
        )
        blocked = format_violations({"partitions are blocked": self._blocked_partitions})
        return report._replace(findings=self.fleet.list_failures() + blocked + report.findings)

    def _is_assembled(self):
        return not self.load.agent_ids.difference(trace_id for trace_id, _ in list(self.dynamodb.statuses))

    def _recreate_source_topic(self):
        """It precedes the other faults, because deleting a topic with unread records loses them by definition."""
        self.load.send_other_traces(200)
        wait_until(partial(self.harness.offsets.is_drained, "gate", "raw-traces"), "the gate", STALL_TIMEOUT_S)
        recreate_topic(self.harness.cluster, "raw-traces")
        self.harness.offsets.close()
        self.faults["brokers: raw-traces recreated"] += 1

    def _run_schedule(self, steps, trace_count, duration_s):
        """A fault also waits for its share of the traffic, so that a slow machine still tests it under load."""
        started = time.monotonic()
        for number, (name, step) in enumerate(steps):
            time.sleep(max(0, started + duration_s * (number + 0.5) / len(steps) - time.monotonic()))
            if name != "traffic":
                self._wait_for_traffic(trace_count * number / len(steps))
                self.faults[name] += 1
                print(f"{time.monotonic() - started:5.0f} s  {self.load.traces:>9,} traces  {name}")
            step()

    def _wait_for_traffic(self, trace_count):
        while (sent_count := self.load.traces) < trace_count:
            wait_until(lambda: self.load.traces > sent_count, "a trace to be acknowledged", 2 * STALL_TIMEOUT_S)

    def _generate_faults(self, target, rng, outage_s):
        """Yield unlimited pairs of a name and a function that injects the fault and returns when it ends."""
        if target == "workers":
            roles = _cycle_shuffled(fleet.ROLES, rng)
            for fault, role in zip(_cycle_shuffled(fleet.FAULTS, rng), roles, strict=True):
                yield f"workers: {fault}", partial(self.fleet.inject_fault, fault, role)
        elif target == "brokers":
            for number in itertools.count():
                if number == 1:
                    yield "brokers: all down", partial(self._restart_brokers, self._kafka.brokers, outage_s)
                yield "brokers: a leader killed", partial(self._kill_leader, rng.random(), rng.uniform(1, 8))
        elif target == "input":
            for fault in _cycle_shuffled(list(self.load.faults), rng):
                yield f"input: {fault}", self.load.faults[fault]
        else:
            service = {"store": self.dynamodb, "judge": self._judge, "destination": self.destination}[target]
            for fault in _cycle_shuffled(service.faults, rng):
                yield f"{target}: {fault}", partial(_inject_service_fault, service, fault, rng.uniform(1, 8))

    def _kill_leader(self, partition_fraction, down_s):
        topic = self.harness.cluster.qualify_name("decisions")
        partitions = self.harness.cluster.create_admin_client().list_topics(topic, 60).topics[topic].partitions
        self._restart_brokers([max(0, partitions[int(partition_fraction * len(partitions))].leader)], down_s)

    def _restart_brokers(self, brokers, down_s):
        for broker in brokers:
            self._kafka.kill(broker)
        time.sleep(down_s)
        self._kafka.restart(*brokers)


def _cycle_shuffled(choices, rng):
    while True:
        yield from rng.sample(choices, len(choices))


def _inject_service_fault(service, fault, duration_s):
    service.fault = fault
    time.sleep(duration_s)
    service.fault = None
