"""`streamproc doctor`"""

import argparse
import os
import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import TYPE_CHECKING

from streamproc.cli.main import EXIT_ERROR
from streamproc.common.errors import StreamprocError
from streamproc.common.escaping import escape_line
from streamproc.core.redaction import Redactor

if TYPE_CHECKING:
    from streamproc.settings import Settings

_SECRET_VARIABLE = re.compile(r"(?:SECRET|PASSWORD|TOKEN|KEY)$")
_MIN_SECRET_LENGTH = 6  # redacting a shorter value would match ordinary words and numbers


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Changes nothing, and makes one small call to each judge model. Exits with 2 if a check fails."


def run(arguments: argparse.Namespace) -> int:
    from streamproc.settings import load_settings

    settings = load_settings()
    checks = {"kafka": _check_kafka, "store": _check_store, "judge": _check_judge}
    exit_code = 0
    with ThreadPoolExecutor() as executor:  # concurrent, since an unavailable component blocks until its timeout
        findings = {component: executor.submit(list, check(settings)) for component, check in checks.items()}
        for component, lines in findings.items():
            try:
                for line in lines.result():
                    _print_finding("ok", component, line)
            except (StreamprocError, OSError) as error:
                _print_finding("FAILED", component, str(error))
                exit_code = EXIT_ERROR
    return exit_code


def _print_finding(outcome: str, component: str, finding: str) -> None:
    """Redact secrets: the output is pasted into tickets, and a server's error may echo the credentials."""
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.search(name) and len(secret := value.strip()) >= _MIN_SECRET_LENGTH:
            finding = finding.replace(secret, f"[{name}]")
    finding = Redactor(excluded_kinds={"IP"}).redact_text(finding)  # a server's address is part of the diagnosis
    print(f"{outcome:6}  {component}  {escape_line(finding)}", flush=True)


def _check_kafka(settings: "Settings") -> Iterator[str]:
    from streamproc.kafka.admin import TopicAdmin
    from streamproc.kafka.cluster import KafkaClientFactory

    topics = TopicAdmin(KafkaClientFactory(settings)).check_topics()
    yield f"{settings.kafka.bootstrap} has all {len(topics)} topics"


def _check_store(settings: "Settings") -> Iterator[str]:
    from streamproc.archive.archive import open_archive
    from streamproc.store import open_store

    with closing(open_store(settings.store)) as store:
        store.check()
        yield f"{settings.store.url} is set up"
        if archive := open_archive(store):
            archive.check_tables()
            yield f"the archive {archive.url} is set up"


def _check_judge(settings: "Settings") -> Iterator[str]:
    from streamproc.batch.batch_evaluator import BatchEvaluator

    with closing(BatchEvaluator(settings)) as evaluator:
        if settings.budget.sample_rate == 0:
            yield "not used, since STREAMPROC_JUDGE_SAMPLE_RATE is 0"
        else:
            yield from evaluator.judge.check_models()
