"""The Compose file, with its services run as local processes. No image is built or started."""

import collections
import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from scripts.chart import build_declarations
from tests.support.deployment_checks import create_api_client, post_trace_and_get_status
from tests.support.dynamodb import DYNALITE_VERSION, build_dynalite_command
from tests.support.kafka import CLUSTER_ID, FAST_START_OPTIONS, KAFKA_VERSION, build_java_command
from tests.support.processes import Process, reserve_port
from tests.support.prometheus import CONFIGURATION
from tests.support.services import ROOT, require_program


@pytest.fixture(scope="module")
def services(tmp_path_factory):
    """As Compose resolves them, in an empty project directory and environment, so that no .env file applies."""
    directory = tmp_path_factory.mktemp("compose")
    options = ["--file", ROOT / "docker-compose.yml", "--project-directory", directory, "--profile", "traffic"]
    command = [require_program("docker-compose"), *options, "config", "--format", "json"]
    no_engine = {"DOCKER_HOST": f"unix://{directory}/none", "HOME": directory}
    result = subprocess.run(command, env=no_engine, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    return json.loads(result.stdout.replace(str(directory), str(ROOT)))["services"]


def get_bind_mounts(service):
    return {volume["target"]: volume["source"] for volume in service.get("volumes", []) if volume["type"] == "bind"}


class Host:
    """Maps each container's ports to loopback ports, and its volumes to paths in `directory`."""

    def __init__(self, services, directory):
        self.services, self.directory = services, directory
        self.ports = collections.defaultdict(reserve_port)

    def localize_value(self, name, text):
        def localize_address(match):
            owner = name if match[1] in ("0.0.0.0", "127.0.0.1") else match[1]
            assert owner in self.services
            return f"127.0.0.1:{self.ports[owner, int(match[2])]}"

        volumes = {volume["target"]: volume["source"] for volume in self.services[name].get("volumes", [])}
        if text in volumes:
            return str(self.directory / volumes[text])
        return re.sub(r"([\w.]+):(\d{4,5})\b", localize_address, text)

    def get_environment(self, name):
        return {
            variable: self.localize_value(name, value) for variable, value in self.services[name]["environment"].items()
        }

    def get_published_port(self, name):
        return self.ports[name, self.services[name]["ports"][0]["target"]]

    def is_healthy(self, name):
        _, program, *arguments = (
            self.localize_value(name, word) for word in self.services[name]["healthcheck"]["test"]
        )
        command = [sys.executable if program == "python" else program, *arguments]
        return subprocess.run(command, capture_output=True).returncode == 0

    def start_kafka(self):
        """The image turns each KAFKA_A_B variable into the property a.b."""
        lines = [
            f"{name[6:].lower().replace('_', '.')}={value}\n" for name, value in self.get_environment("kafka").items()
        ]
        properties = self.directory / "server.properties"
        properties.write_text("".join(lines))
        storage = ["kafka.tools.StorageTool", "format", "-t", CLUSTER_ID, "-c", properties]
        subprocess.run(build_java_command(*storage, options=FAST_START_OPTIONS), check=True)
        return Process(
            build_java_command("kafka.Kafka", properties, options=FAST_START_OPTIONS), self.directory / "kafka.log"
        )

    def start_dynamodb(self):
        local = {"0.0.0.0": "127.0.0.1", "8000": self.ports["dynamodb", 8000]}
        arguments = [
            local.get(word) or self.localize_value("dynamodb", word) for word in self.services["dynamodb"]["command"]
        ]
        return Process(build_dynalite_command(*arguments), self.directory / "dynamodb.log")

    def start_traffic(self):
        assert self.services["traffic"]["entrypoint"] == ["python"]
        command = [
            sys.executable,
            *(self.localize_value("traffic", word) for word in self.services["traffic"]["command"]),
        ]
        return Process(command, self.directory / "traffic.log", self.get_environment("traffic"))


def test_ports_are_published_on_loopback_only(services):
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}


def test_compose_references_existing_files_and_settings(services):
    for service in services.values():
        assert all(map(os.path.exists, get_bind_mounts(service).values()))
        if build := service.get("build"):
            assert (ROOT / build["context"] / build["dockerfile"]).exists()
        setting_names = {name for name in service.get("environment", {}) if name.startswith("STREAMPROC_")}
        assert setting_names <= set(build_declarations()["settings"])


def test_compose_server_versions_match_test_servers(services):
    assert services["kafka"]["image"] == f"apache/kafka:{KAFKA_VERSION}"
    assert f"dynalite@{DYNALITE_VERSION} " in (ROOT / "deploy" / "dynalite.Dockerfile").read_text()


def test_prometheus_and_grafana_find_their_files_and_targets(services):
    configuration = yaml.safe_load(CONFIGURATION.read_text())
    assert set(configuration["rule_files"]) <= set(get_bind_mounts(services["prometheus"]))
    (discovery,) = configuration["scrape_configs"][0]["dns_sd_configs"]
    for name in discovery["names"]:
        assert services[name]["environment"]["STREAMPROC_METRICS"] == f"0.0.0.0:{discovery['port']}"
    (provider,) = yaml.safe_load((ROOT / "deploy" / "grafana" / "dashboards.yaml").read_text())["providers"]
    dashboard_directory, _, home = services["grafana"]["environment"][
        "GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"
    ].rpartition("/")
    assert dashboard_directory == provider["options"]["path"]
    assert (ROOT / get_bind_mounts(services["grafana"])[dashboard_directory] / home).exists()


@pytest.mark.apache_kafka
@pytest.mark.dynalite
def test_services_pass_health_checks_and_judge_sample_traffic(services, commands, tmp_path):
    host = Host(services, tmp_path)
    kafka, dynamodb = commands.enter_context(host.start_kafka()), commands.enter_context(host.start_dynamodb())
    dynamodb.wait_until(lambda: host.is_healthy("dynamodb"), "DynamoDB's health check")
    kafka.wait_for_port(host.get_published_port("kafka"))
    commands.run(*services["setup"]["command"], env=host.get_environment("setup"))
    started = {
        name: commands.start(*services[name]["command"], env=host.get_environment(name)) for name in ("worker", "api")
    }
    traffic = commands.enter_context(host.start_traffic())
    for name, process in started.items():
        process.wait_for_port(host.ports[name, 9464])
        process.wait_until(lambda name=name: host.is_healthy(name), f"the health check of {name}")
    secret = services["api"]["environment"]["STREAMPROC_TOKENS"].rpartition(":")[2]
    with create_api_client(host.get_published_port("api"), secret) as client:
        assert post_trace_and_get_status(client, "mine") in ("PASS", "REVIEW")  # by the local judge

    def read_stats():
        return commands.run("stats", env=host.get_environment("worker"), check=False).stdout

    traffic.wait_until(lambda: "support-v2" in read_stats(), "totals of the sample traffic")
