"""Options shared by the commands that query the store."""

import argparse
from datetime import datetime

from streamproc.archive.queries.filters import FILTER_KEYS
from streamproc.insights.scope import Scope, parse_time
from streamproc.settings import load_settings
from streamproc.store import Store, open_store


def add_scope_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--application", metavar="NAME", help="only this application")
    parser.add_argument("--prompt", dest="prompt_version", metavar="VERSION", help="only this prompt version")
    parser.add_argument("--model", dest="model_version", metavar="VERSION", help="only this model version")
    parser.add_argument("--policy-id", metavar="ID", help="only this policy")
    parser.add_argument(
        "--since", type=parse_time_argument, metavar="TIME", help="2026-08-04, 2026-08-04T10:00:00Z, 24h or 7d"
    )
    parser.add_argument("--until", type=parse_time_argument, metavar="TIME", help="exclusive; same format as --since")


def add_where_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--where",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help=f"only archived traces that match; repeatable. KEY is {', '.join(FILTER_KEYS)} or metadata.NAME",
    )


def build_scope(arguments: argparse.Namespace) -> Scope:
    return Scope.model_validate(vars(arguments))


def open_configured_store() -> Store:
    return open_store(load_settings().store)


def parse_time_argument(text: str) -> datetime:
    try:
        return parse_time(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
