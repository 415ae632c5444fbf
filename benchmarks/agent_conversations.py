"""Checks EXPECTED_TOOL_CALLS and the judge's input on recorded agent conversations with known outcomes.

    python -m benchmarks.agent_conversations TRACES LABELS --tools 'book_*' 'cancel_*' 'send_*' 'update_*'

TRACES holds traces with `messages` and `expected_tool_calls`. LABELS is JSON Lines of `trace_id` and `status`.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

from streamproc import read_traces
from streamproc.core.validation.trace_parser import parse_trace
from streamproc.evaluation.judge_input import build_judge_input, create_redactor
from streamproc.evaluation.readable_text import format_value
from streamproc.policy.loader import load_policies


def is_conversation_complete(trace, judge_input):
    """Whether the judge's input holds the text of every message, tool results included."""
    texts = [*judge_input.texts.values(), *judge_input.context, *(turn.text for turn in judge_input.history)]
    contents = (format_value(message.get("content")).strip() for message in trace["messages"])
    return all(any(content in text for text in texts) for content in contents)


def count_outcomes(traces, statuses, tool_patterns):
    policy = load_policies(None, {"expected_tool_calls": {"tools": tool_patterns}}, {}).default
    (gate,) = (gate for gate in policy.gates if gate.name == "EXPECTED_TOOL_CALLS")
    counts = Counter()
    for trace in traces:
        judge_input = build_judge_input(trace, str).truncate_to_tokens(policy.judge.max_input_tokens)
        counts["conversations"] += 1
        counts["gate agrees with the label"] += (gate.check(trace) is None) == (statuses[trace["trace_id"]] == "PASS")
        counts["fits max_input_tokens"] += not judge_input.truncated_fields
        counts["judge's input has every message"] += is_conversation_complete(trace, judge_input)
        started_s = time.process_time()
        build_judge_input(trace, create_redactor(policy.judge))
        counts["CPU ms to build and redact all inputs"] += (time.process_time() - started_s) * 1000
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--tools", nargs="+", default=["*"], metavar="PATTERN")
    arguments = parser.parse_args()
    labels = map(json.loads, arguments.labels.read_text().splitlines())
    statuses = {label["trace_id"]: label["status"] for label in labels}
    traces = (parse_trace(body)[0] for body in read_traces(arguments.traces))
    for name, count in count_outcomes(traces, statuses, arguments.tools).items():
        print(f"{count:7,.0f}  {name}")


if __name__ == "__main__":
    main()
