"""A Helm release on a real API server. It emulates the node and the Job controller."""

import datetime
import json
import tempfile
from pathlib import Path

from tests.support.kubernetes import CHART
from tests.support.pods import LocalPod

NAME = "streamproc"


class Release:
    def __init__(self, api, namespace, commands):
        self._api, self._namespace, self._commands = api, namespace, commands
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        api.create_resource("/api/v1/namespaces", {"metadata": {"name": namespace, "labels": labels}})

    def build_path(self, group, resource):
        return f"/{'api' if group == 'v1' else 'apis'}/{group}/namespaces/{self._namespace}/{resource}"

    def list_resources(self, group, plural):
        """Return the resources by name, without the release name prefix."""
        items = self._api.get_resource(self.build_path(group, plural))["items"]
        return {item["metadata"]["name"].removeprefix(f"{NAME}-"): item for item in items}

    def list_workloads(self):
        return self.list_resources("apps/v1", "deployments") | self.list_resources("apps/v1", "statefulsets")

    def add_secret(self, name, data):
        self._api.create_resource(self.build_path("v1", "secrets"), {"metadata": {"name": name}, "stringData": data})

    def apply_values(self, verb, values, *options):
        """`helm install` or `helm upgrade`, with the setup hook's container run to its end."""
        values_path = self._commands.directory / "values.json"
        values_path.write_text(json.dumps(values))
        helm = self._api.start_helm(
            verb, NAME, CHART, "--namespace", self._namespace, *options, "--values", values_path
        )
        job = helm.wait_until(lambda: self.list_resources("batch/v1", "jobs").get("setup"), "the setup hook")
        setup = self._start_workload(job).process
        assert setup.wait(120) == 0, setup.output
        self._api.patch_resource(
            self.build_path("batch/v1", f"jobs/{NAME}-setup/status"), {"status": _build_succeeded_status()}
        )
        assert helm.wait(120) == 0, helm.output
        assert "Warning" not in helm.output

    def uninstall(self):
        helm = self._api.start_helm("uninstall", NAME, "--namespace", self._namespace, "--cascade", "background")
        assert helm.wait(120) == 0, helm.output

    def start_pods(self):
        """Start one pod for each workload, wait for their probes, and return them by name."""
        pods = {name: self._start_workload(workload) for name, workload in self.list_workloads().items()}
        for pod in pods.values():
            pod.wait_for_probes()
        return pods

    def _start_workload(self, workload):
        template = workload["spec"]["template"]
        claims = [claim["metadata"]["name"] for claim in workload["spec"].get("volumeClaimTemplates", [])]
        volumes = template["spec"]["volumes"] + [{"name": name, "emptyDir": {}} for name in claims]
        spec = template["spec"] | {"volumes": volumes}
        # Admission refuses a pod whose service account is missing, or that breaks the restricted security standard.
        pod = {"metadata": template["metadata"] | {"name": "trial"}, "spec": spec}
        self._api.create_resource(self.build_path("v1", "pods?dryRun=All"), pod)
        root = Path(tempfile.mkdtemp(prefix="pod-", dir=self._commands.directory))
        return LocalPod(self._api, self._namespace, spec, root).start(self._commands)


def _build_succeeded_status():
    now = datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    conditions = [{"type": kind, "status": "True"} for kind in ("SuccessCriteriaMet", "Complete")]
    return {"startTime": now, "completionTime": now, "succeeded": 1, "conditions": conditions}
