"""`streamproc replay`"""

import argparse

from streamproc.cli.query_options import parse_time_argument
from streamproc.common.errors import StreamprocError

_TRACE_OPTIONS = ("prompt", "model", "application", "unjudged", "policy", "policy_id", "sample_rate", "resume")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_argument = parser.add_argument
    add_argument(
        "--since", type=parse_time_argument, metavar="TIME", help="such as 24h, 7d, 2026-08-04 or 2026-08-04T10:00:00Z"
    )
    add_argument("--until", type=parse_time_argument, metavar="TIME", help="exclusive; no end by default")
    add_argument = parser.add_mutually_exclusive_group().add_argument
    add_argument(
        "--try", dest="trial", action="store_true", help="write JSON Lines to standard output, and change nothing"
    )
    add_argument("--dry-run", action="store_true", help="count and estimate, without a judge call or a write")

    add_argument = parser.add_argument_group(
        "traces", "--since is required, and times are the traces' own."
    ).add_argument
    add_argument("--prompt", action="append", metavar="VERSION", help="only this prompt version; may be repeated")
    add_argument("--model", metavar="VERSION", help="only this model version")
    add_argument("--application", metavar="NAME", help="only this application")
    add_argument("--unjudged", action="store_true", help="only traces without a verdict under the policy")
    add_argument("--policy", metavar="YAML", help="overrides STREAMPROC_POLICY")
    add_argument(
        "--policy-id", metavar="ID", help="apply this one of the file's policies to every trace, whatever the rules"
    )
    add_argument(
        "--sample-rate",
        type=_parse_sample_rate,
        metavar="RATE",
        help="a fraction, or `live` for the traces that the workers sampled; overrides STREAMPROC_JUDGE_SAMPLE_RATE",
    )
    add_argument(
        "--resume", type=parse_time_argument, metavar="TIME", help="resume the interrupted replay that started at TIME"
    )

    add_argument = parser.add_argument_group("dead letters", "Times are when a record was dead-lettered.").add_argument
    add_argument("--dead-letters", action="store_true", help="re-drive those that would now be accepted")
    add_argument("--reason", action="append", help="only dead letters with this reason; may be repeated")


def run(arguments: argparse.Namespace) -> int:
    if arguments.since and arguments.until and arguments.since >= arguments.until:
        raise StreamprocError("--since must be earlier than --until")
    if arguments.dead_letters:
        for name in _TRACE_OPTIONS:
            if getattr(arguments, name) is not None and getattr(arguments, name) is not False:
                raise StreamprocError(f"--{name.replace('_', '-')} is for traces, not for --dead-letters")
        from streamproc.cli.commands.replay.dead_letters import replay_dead_letters

        return replay_dead_letters(arguments)
    if arguments.reason:
        raise StreamprocError("--reason requires --dead-letters")
    if not arguments.since:
        raise StreamprocError("nothing to replay: pass --since TIME, or --dead-letters")
    from streamproc.cli.commands.replay.traces import replay_traces

    return replay_traces(arguments)


def _parse_sample_rate(text: str) -> float | str:
    if text == "live":
        return text
    try:
        if 0 <= (fraction := float(text)) <= 1:
            return fraction
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number from 0 to 1, or `live`")
