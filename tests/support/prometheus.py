"""A real Prometheus on loopback, with the Compose file's configuration and static targets."""

import httpx
import yaml

from tests.support.kubernetes import CHART
from tests.support.processes import Process, reserve_port
from tests.support.services import ROOT, require_program

CONFIGURATION = ROOT / "deploy" / "prometheus" / "prometheus.yml"


class Prometheus(Process):
    def __init__(self, directory, target_ports):
        configuration = yaml.safe_load(CONFIGURATION.read_text())
        (job,) = configuration["scrape_configs"]
        del job["dns_sd_configs"]
        job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in target_ports]}]
        configuration["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
        configuration["rule_files"] = [str(CHART / "files" / "alerts.yaml")]
        (directory / "prometheus.yml").write_text(yaml.safe_dump(configuration))
        self.port = reserve_port()
        options = [f"--config.file={directory}/prometheus.yml", f"--storage.tsdb.path={directory}/prometheus"]
        command = [require_program("prometheus"), *options, f"--web.listen-address=127.0.0.1:{self.port}"]
        super().__init__(command, directory / "prometheus.log")
        self._http = httpx.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=30)

    def wait_until_ready(self):
        self.wait_for_port(self.port)
        self.wait_until(lambda: self._http.get("/-/ready").is_success, "Prometheus to be ready")

    def run_query(self, expression):
        """Return pairs of labels and value, omitting NaN values."""
        response = self._http.get("/api/v1/query", params={"query": expression})
        assert response.is_success, response.text
        series = response.json()["data"]["result"]
        return [(sample["metric"], float(sample["value"][1])) for sample in series if sample["value"][1] != "NaN"]

    def list_rules(self):
        groups = self._http.get("/api/v1/rules").json()["data"]["groups"]
        return [rule for group in groups for rule in group["rules"]]
