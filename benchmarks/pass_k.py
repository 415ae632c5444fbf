"""Runs `streamproc stats --pass-k` on labels: JSON Lines of `trace_id`, `run_group_id` and `status`."""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory

import orjson

from streamproc.batch.store_writer import persist_decisions
from streamproc.cli.main import main as run_cli
from streamproc.settings import load_settings
from tests.support.traces import make_decision


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    labels = map(orjson.loads, parser.parse_args().labels.read_bytes().splitlines())
    decisions = (
        make_decision(label["status"], trace_id=label["trace_id"], run_group_id=label["run_group_id"])
        for label in labels
    )
    with TemporaryDirectory() as directory:
        os.environ |= {"STREAMPROC_STORE": f"sqlite:///{directory}/store.db", "STREAMPROC_DATA_DIR": directory}
        list(persist_decisions(decisions, load_settings()))
        run_cli(["stats", "--pass-k"])


if __name__ == "__main__":
    main()
