"""The options and exit codes that `compare` and `experiment` share."""

import argparse

from streamproc.insights.comparison.results import TOLERANCE

EXIT_CODES = {"GO": 0, "NO-GO": 1, "NOT_ENOUGH_DATA": 3}


def add_tolerance_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance",
        type=parse_percentage,
        default=TOLERANCE,
        metavar="POINTS",
        help="the acceptable drop in pass rate; 2 by default",
    )


def parse_percentage(text: str) -> float:
    try:
        if 0 <= (number := float(text.removesuffix("%"))) < 100:
            return number / 100
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a number in [0, 100)")
