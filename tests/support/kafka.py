"""Apache Kafka on loopback, from the jars that Maven fetches, and librdkafka's embedded broker if Java is missing."""

import contextlib
import functools
import re
import subprocess
from pathlib import Path

from confluent_kafka import KafkaException, Producer
from confluent_kafka.admin import AdminClient

from tests.support.processes import Process, reserve_ports
from tests.support.services import find_program, install_cached

KAFKA_VERSION = "4.4.0"
CLUSTER_ID = "c3RyZWFtcHJvYy10ZXN0cw"
MIN_JAVA_VERSION = 17
FAST_START_OPTIONS = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC")
"""Java options that reduce start-up time at the cost of peak throughput."""


@functools.cache
def can_run_apache_kafka():
    if not (find_program("java") and find_program("mvn")):
        return False
    banner = subprocess.run(["java", "-version"], capture_output=True, text=True).stderr
    version = re.search(r'version "(\d+)', banner)
    return bool(version) and int(version[1]) >= MIN_JAVA_VERSION


def build_java_command(*arguments, options=()):
    """The command that runs one of Kafka's main classes."""
    jars = install_cached(f"kafka-{KAFKA_VERSION}", _fetch_jars)
    return ["java", *options, "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", f"{jars}/*", *arguments]


def _fetch_jars(directory):
    pom = Path(__file__).with_name("kafka.pom.xml")
    options = [f"-Dkafka.version={KAFKA_VERSION}", f"-DoutputDirectory={directory}"]
    subprocess.run(["mvn", "-q", "-B", "-f", pom, "dependency:copy-dependencies", *options], check=True)


class KafkaCluster(contextlib.AbstractContextManager):
    """A KRaft cluster in `directory`. Brokers are numbered from 0; with three, any one may be down at a time.

    `listeners` maps the names of extra listeners to their security protocols, and `properties` adds broker settings.
    """

    java_options = FAST_START_OPTIONS

    def __init__(self, directory, brokers=1, listeners=None, properties=None):
        self.directory = Path(directory)
        self.brokers = range(brokers)
        self.processes = {}
        self._protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **(listeners or {})}
        ports = iter(reserve_ports(brokers * len(self._protocols)))
        self._ports = {name: [next(ports) for _ in self.brokers] for name in self._protocols}
        self._extra_properties = properties or {}
        self.bootstrap = self.get_address("PLAINTEXT")

    def __enter__(self):
        with contextlib.ExitStack() as on_failure:
            on_failure.push(self)
            for broker in self.brokers:
                self._format_storage(broker)
            for broker in self.brokers:
                self._launch_broker(broker)
            self._wait_for_brokers()
            on_failure.pop_all()
        return self

    def __exit__(self, *exception):
        for process in self.processes.values():
            process.kill()

    def get_address(self, listener):
        return ",".join(f"127.0.0.1:{port}" for port in self._ports[listener])

    def kill(self, broker):
        self.processes[broker].kill()

    def restart(self, *brokers):
        """Start brokers again on their own data and ports, and wait until they have rejoined."""
        for broker in brokers:
            self.kill(broker)
            self._launch_broker(broker)
        self._wait_for_brokers()

    def _format_storage(self, broker):
        self.directory.mkdir(parents=True, exist_ok=True)
        settings = self._build_properties(broker) | self._extra_properties
        self._get_config_path(broker).write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        arguments = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", self._get_config_path(broker)]
        subprocess.run(
            build_java_command(*arguments, options=FAST_START_OPTIONS), check=True, stdout=subprocess.DEVNULL
        )

    def _launch_broker(self, broker):
        command = build_java_command(
            "kafka.Kafka", self._get_config_path(broker), options=["-Xmx1g", *self.java_options]
        )
        self.processes[broker] = Process(command, self.directory / f"broker-{broker}.log")

    def _wait_for_brokers(self):
        running = {broker: process for broker, process in self.processes.items() if process.poll() is None}
        for broker, process in (running or self.processes).items():
            process.wait_for_port(self._ports["PLAINTEXT"][broker])
            process.wait_until(functools.partial(self._is_serving, broker), f"broker {broker} to serve")

    def _is_serving(self, broker):
        admin = AdminClient({"bootstrap.servers": f"127.0.0.1:{self._ports['PLAINTEXT'][broker]}", "log_level": 0})
        with contextlib.suppress(KafkaException):
            return broker in admin.list_topics(timeout=2).brokers

    def _get_config_path(self, broker):
        return self.directory / f"broker-{broker}.properties"

    def _build_properties(self, broker):
        replicas = min(len(self.brokers), 3)
        in_sync = max(replicas - 1, 1)
        listeners = {name: f"{name}://127.0.0.1:{ports[broker]}" for name, ports in self._ports.items()}
        voters = [f"{node_id}@127.0.0.1:{port}" for node_id, port in enumerate(self._ports["CONTROLLER"])]
        return {
            "process.roles": "broker,controller",
            "node.id": broker,
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "listeners": ",".join(listeners.values()),
            "advertised.listeners": ",".join(url for name, url in listeners.items() if name != "CONTROLLER"),
            "listener.security.protocol.map": ",".join(f"{name}:{kind}" for name, kind in self._protocols.items()),
            "log.dirs": self.directory / f"broker-{broker}",
            "log.index.size.max.bytes": 1 << 20,
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": 4,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "transaction.state.log.num.partitions": 4,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            "group.initial.rebalance.delay.ms": 0,
            "group.min.session.timeout.ms": 1000,
        }


@contextlib.contextmanager
def run_embedded_broker():
    """The address of librdkafka's own cluster. It has no CreateTopics and keeps about 5 MB a partition."""
    with Producer({"test.mock.num.brokers": 1, "log_level": 0}) as owner:
        (broker,) = owner.list_topics(timeout=30).brokers.values()
        yield f"{broker.host}:{broker.port}"
