"""Compares what was acknowledged with the topics, the table and the store. It shares no counting code with them."""

import math
from collections import Counter, defaultdict
from contextlib import closing
from typing import NamedTuple

import orjson
from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition

from benchmarks.speed.harness import PARTITIONS

_STATUSES = ("PASS", "FAIL", "REVIEW", "UNJUDGED")
_TOTAL_NAMES = ("traces", "waiting", "judged_weight", "passed_weight", *(f"status:{name}" for name in _STATUSES))
_INTERVAL_FACTOR = 2  # twice a 95% interval is about four standard errors


class Outcome(NamedTuple):
    status: str
    weight: float
    """1 / `sample_rate` for a judge's verdict, else 0."""
    application: str


class Report(NamedTuple):
    findings: list[str]
    """One line for each kind of violation."""
    trace_count: int
    status_counts: Counter
    """Of current decisions. A trace that two policies gated has two."""
    rates: list[str]
    """The reported and the true pass rate, for each policy and application."""


def check_consistency(cluster, load, dynamodb, destination, pass_scores, stats_rows):
    """`pass_scores` is by policy id, and `stats_rows` is the output of `streamproc stats --by policy`."""
    acknowledged = load.get_acknowledged_ids()
    outcomes, unstored = _read_decisions(cluster, dynamodb)
    decided = set().union(*outcomes.values())
    dead_letter_keys = {record.key().decode() for record in read_topic(cluster, "dead-letters")}
    violations = defaultdict(set) | {
        "traces have no decision": acknowledged - decided,
        "decisions are for no trace": decided - acknowledged,
        "decisions are not in the store": unstored,
        "poison records have no dead letter": load.poison_keys - dead_letter_keys,
        "dead letters are for valid records": dead_letter_keys - load.poison_keys,
        "canary versions have no totals": load.canary_versions - {day[1] for day in _read_days(dynamodb)},
    }
    group_sizes, totals, true_counts = Counter(), defaultdict(Counter), defaultdict(Counter)
    judged, forwarded = set(), set()
    for policy_id, policy_outcomes in outcomes.items():
        for trace_id in policy_outcomes.keys() & acknowledged:
            (status, weight, application), expected = policy_outcomes[trace_id], load.get_expected(trace_id)
            true_status = expected.get_status(pass_scores[policy_id])
            if status != true_status and (status != "UNJUDGED" or expected.score is None):
                violations["traces have a wrong verdict"].add(trace_id)
            if status != "UNJUDGED":
                judged.add(trace_id)
            if destination.verdicts.get(trace_id) == status:
                forwarded.add(trace_id)
            if expected.run_group_id:
                group_sizes[expected.run_group_id, policy_id] += 1
            true_counts[policy_id, application][true_status] += 1
            _add_outcome(totals[policy_id], status, weight)
    violations["verdicts did not reach the destination"] = judged - forwarded
    for location, groups, stored_totals in _read_aggregates(cluster, dynamodb):
        counts = {(group["run_group_id"], group["policy_id"]): group["count"] for group in map(orjson.loads, groups)}
        violations[f"groups are miscounted in {location}"] = {
            key[0] for key, size in group_sizes.items() if counts.get(key) != size
        }
        violations[f"totals are wrong in {location}"] = set(_compare_totals(stored_totals, totals))
    rates = dict(_compare_rates(stats_rows, true_counts))
    violations["pass rates are biased"] = {line for line, is_biased in rates.items() if is_biased}
    status_counts = Counter({name: sum(sums[f"status:{name}"] for sums in totals.values()) for name in _STATUSES})
    return Report(format_violations(violations), len(acknowledged), +status_counts, list(rates))


def format_violations(violations):
    return [
        f"{len(cases)} {description}: {', '.join(sorted(cases)[:5])}"
        for description, cases in violations.items()
        if cases
    ]


def _add_outcome(totals, status, weight):
    totals["traces"] += 1
    totals[f"status:{status}"] += 1
    totals["judged_weight"] += weight
    totals["passed_weight"] += weight * (status == "PASS")


def _compare_totals(stored_totals, expected_totals):
    sums = defaultdict(Counter)
    for policy_id, totals in stored_totals:
        sums[policy_id].update(totals)
    for policy_id in sums.keys() | expected_totals.keys():
        for name in _TOTAL_NAMES:
            actual, expected = sums[policy_id][name], expected_totals[policy_id][name]
            if not math.isclose(actual, expected, abs_tol=0.01):
                yield f"{name} of {policy_id} is {actual}, not {expected}"


def _compare_rates(stats_rows, true_counts):
    """Yield a description of each pass rate, and whether it is further from the true rate than sampling explains."""
    rows = {(row["policy_id"], row["application"]): row for row in stats_rows}
    for key, counts in sorted(true_counts.items()):
        name, true_rate = f"policy {key[0]} application {key[1]!r}", counts["PASS"] / counts.total()
        if key not in rows:
            # A few traces of a new application stay under `(other)` during a flood of versions.
            yield f"{name}: no row for {counts.total():,} traces", counts.total() >= 1000
        elif estimate := rows[key]["pass_rate"]:
            value, low, high = estimate["value"], estimate["low"], estimate["high"]
            is_biased = not low - value <= (true_rate - value) / _INTERVAL_FACTOR <= high - value
            yield (
                f"{name}: {value:.2%} ({low:.2%} to {high:.2%}), true {true_rate:.2%} of {counts.total():,}",
                is_biased,
            )


def _read_decisions(cluster, dynamodb):
    """Return the current `Outcome` by policy id and trace id, and the traces for which the store differs."""
    outcomes, unstored = defaultdict(dict), set()
    for record in read_topic(cluster, "decisions"):
        decision = orjson.loads(record.value())
        trace_id, status, revision = decision["trace_id"], decision["overall_status"], decision["revision"]
        policy_id = decision["policy_id"]
        if revision or trace_id not in outcomes[policy_id]:
            is_judged = status != "UNJUDGED" and all(gate["passed"] for gate in decision["gate_results"])
            weight = 1 / decision["sample_rate"] if is_judged else 0
            outcomes[policy_id][trace_id] = Outcome(status, weight, decision["application"])
        if dynamodb.statuses.get((trace_id, f"{policy_id}#{decision['content_hash']}#{revision}")) != status:
            unstored.add(trace_id)
    return outcomes, unstored


def _read_aggregates(cluster, dynamodb):
    """Yield each location that stores counts, with its run groups as JSON and its pairs of policy id and totals."""

    def parse_totals(rollups):
        return [(rollup["policy_id"], rollup["totals"]) for rollup in map(orjson.loads, rollups)]

    yield (
        "the topics",
        _read_latest_values(cluster, "run-groups"),
        parse_totals(_read_latest_values(cluster, "rollups")),
    )
    table = "groups-changelog"
    yield (
        "the table",
        _read_latest_values(cluster, table, b"g["),
        parse_totals(_read_latest_values(cluster, table, b"r[")),
    )
    partitions = (rows for partition, rows in list(dynamodb.totals.items()) if partition.startswith("group#"))
    groups = (rows[sort_key][0] for rows in partitions for sort_key in sorted(rows))  # each policy's latest is last
    yield "the store", groups, [(day[0], day[4]) for day in _read_days(dynamodb)]


def _read_days(dynamodb):
    return [orjson.loads(day) for day, _ in dynamodb.totals["days"].values()]


def _read_latest_values(cluster, topic, key_prefix=b""):
    records = (record for record in read_topic(cluster, topic) if record.key().startswith(key_prefix))
    return {(record.partition(), record.key()): record.value() for record in records}.values()


def read_topic(cluster, topic):
    with closing(cluster.create_consumer("checker", {"enable.partition.eof": True})) as consumer:
        consumer.assign(
            [TopicPartition(cluster.qualify_name(topic), number, OFFSET_BEGINNING) for number in range(PARTITIONS)]
        )
        ended = set()
        while len(ended) < PARTITIONS:
            for record in consumer.consume(10_000, 0.1):
                if not record.error():
                    yield record
                elif record.error().code() == KafkaError._PARTITION_EOF:
                    ended.add(record.partition())
