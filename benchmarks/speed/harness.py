"""An isolated namespace on a broker, and measurements of the workers that drain a backlog in it."""

import contextlib
import signal
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import psutil
from confluent_kafka import KafkaException

from streamproc.kafka.admin import TopicAdmin
from streamproc.kafka.cluster import KafkaClientFactory
from streamproc.kafka.producer import BufferedProducer
from streamproc.settings import load_settings
from tests.support.offsets import PARTITIONS, Offsets
from tests.support.pipeline import is_ready
from tests.support.polling import wait_until
from tests.support.processes import Commands, Process
from tests.support.services import ROOT

_WARM_UP_FRACTION = 0.1
_POLL_S = 0.05


class Measurement(NamedTuple):
    cpu_us: float
    """CPU time per trace, over all threads of all workers."""
    traces_per_s: float
    peak_mb: float
    """Peak resident memory of the largest worker."""


class BenchmarkHarness(contextlib.ExitStack):
    def __init__(self, bootstrap, directory, **env):
        super().__init__()
        namespace = f"bench-{uuid.uuid4().hex[:8]}-"
        self.directory = Path(directory) / namespace
        self.directory.mkdir()
        self.env = {
            "STREAMPROC_KAFKA": bootstrap,
            "STREAMPROC_NAMESPACE": namespace,
            "STREAMPROC_PARTITIONS": str(PARTITIONS),
            "STREAMPROC_JUDGE_SAMPLE_RATE": "0",
            **env,
        }
        self.cluster = KafkaClientFactory(load_settings(self.env))
        self.offsets = Offsets(self.cluster)
        topics = TopicAdmin(self.cluster)
        topics.provision_topics(PARTITIONS)
        self.callback(topics.delete_topics)
        self.callback(self.offsets.close)
        self.commands = self.enter_context(Commands(self.directory, self.env))

    def produce_records(self, records, topic="raw-traces"):
        """Produce `records` uncompressed, as a client does by default."""
        producer = BufferedProducer(self.cluster, {"compression.type": "none", "linger.ms": 50})
        for value, key in records:
            producer.send_record(topic, value, key)
        producer.flush_and_verify()

    @contextlib.contextmanager
    def pause_processes(self, processes):
        """Suspend `processes` so that a backlog accumulates. The block must end within the session timeout."""
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        yield
        for process in processes:
            process.send_signal(signal.SIGCONT)

    def start_module(self, python, module, **env):
        log_path = self.directory / f"{uuid.uuid4().hex}.log"
        return self.enter_context(Process([python, "-m", module], log_path, self.env | env, ROOT))

    def start_worker(self, *roles, **env):
        """Returns once the worker is ready."""
        process = self.commands.start("worker", *roles, env=env)
        process.wait_until(lambda: is_ready(process), "the worker to be ready", 300)
        return process

    def delete_consumer_group(self, role):
        """Delete a consumer group, once its killed members have timed out or been replaced."""

        admin = self.cluster.create_admin_client()

        def try_delete_group():
            (deletion,) = admin.delete_consumer_groups([self.cluster.qualify_name(role)]).values()
            with contextlib.suppress(KafkaException):
                deletion.result()
                return True

        wait_until(try_delete_group, f"the group {role} to empty")


def get_cpu_seconds(processes):
    return sum(sum(psutil.Process(process.pid).cpu_times()[:2]) for process in processes)


def get_peak_memory_mb(processes):
    statuses = (Path(f"/proc/{process.pid}/status").read_text() for process in processes)
    return max(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


def measure_drain(processes, get_progress, total, max_duration_s=600):
    """Measure from 10% of `total` (or after two seconds of work) to the end, which excludes start-up."""
    start = working_since = None
    while True:
        for process in processes:
            if process.poll() is not None:
                raise RuntimeError(f"{process.args} exited:\n{process.output[-3000:]}")
        done_count, cpu, now = get_progress(), get_cpu_seconds(processes), time.monotonic()
        working_since = working_since or (done_count and now)
        if start is None and done_count and (done_count >= total * _WARM_UP_FRACTION or now - working_since > 2):
            start = (done_count, cpu, now)
        elif start and (done_count >= total or now - start[2] > max_duration_s):
            count = done_count - start[0]
            return Measurement((cpu - start[1]) / count * 1e6, count / (now - start[2]), get_peak_memory_mb(processes))
        time.sleep(_POLL_S)
