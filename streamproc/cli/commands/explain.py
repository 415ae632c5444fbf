"""`streamproc explain`"""

import argparse
from collections.abc import Iterator
from typing import get_args

from streamproc.cli.output import print_json
from streamproc.cli.query_options import add_scope_arguments, add_where_argument, build_scope, open_configured_store
from streamproc.common.escaping import escape_line
from streamproc.insights.comparison.results import CompareBy
from streamproc.insights.explanation.explain import explain_change
from streamproc.insights.explanation.results import Explanation


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", nargs="?", help="a version; without two, --since splits the traces by time")
    parser.add_argument("candidate", nargs="?", help="the version to compare with it")
    parser.add_argument("--by", choices=get_args(CompareBy), default="prompt", help="the kind of the two versions")
    add_where_argument(parser)
    add_scope_arguments(parser)
    parser.add_argument("--json", action="store_true", help="write the explanation as JSON")


def run(arguments: argparse.Namespace) -> int:
    options = {name: getattr(arguments, name) for name in ("baseline", "candidate", "by", "where")}
    with open_configured_store() as store:
        explanation = explain_change(store, build_scope(arguments), **options)
    if arguments.json:
        print_json(explanation)
    else:
        print(*map(escape_line, _format_lines(explanation)), sep="\n")
    return 0


def _format_lines(explanation: Explanation) -> Iterator[str]:
    yield from (explanation.summary, "")
    yield f"Policy {explanation.policy_id}" + f", application {explanation.application}" * bool(explanation.application)
    for side in (explanation.baseline, explanation.candidate):
        yield f"  {side.label}: {side.traces:,} traces, {side.judged:,} judged"
    for heading, causes in (("Slices and tools", explanation.causes), ("Reasons", explanation.reasons)):
        if causes:
            yield from ("", heading)
        for rank, cause in enumerate(causes, 1):
            yield f"  {rank}. {cause.description}"
            yield f"     Effect on the overall rate: {100 * cause.effect:+.2f} points"
            if cause.examples:
                yield f"     Examples: {', '.join(cause.examples)}"
    if explanation.skipped_keys:
        yield from ("", f"Not tested, for too many values or keys: {', '.join(explanation.skipped_keys)}")
