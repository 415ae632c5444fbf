"""A real kube-apiserver and etcd on loopback, with helm pointed at them. There is no node, so no pod runs."""

import contextlib
import json
import secrets
import subprocess

import httpx
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from tests.support.polling import wait_until
from tests.support.processes import Process, reserve_ports
from tests.support.services import ROOT, require_program

CHART = ROOT / "helm" / "streamproc"


def render_chart(values, check=True):
    """`helm template`, which needs no server. Returns the resources, or with `check=False` the error."""
    command = [require_program("helm"), "template", "test", CHART, "--namespace", "evals", "--values", "-"]
    result = subprocess.run(command, input=json.dumps(values), capture_output=True, text=True)
    assert (result.returncode == 0) == check, result.stderr
    return [resource for resource in yaml.safe_load_all(result.stdout) if resource] if check else result.stderr


class ApiServer(contextlib.ExitStack):
    def __init__(self, directory):
        super().__init__()
        self.directory = directory
        self._programs = {name: require_program(name) for name in ("etcd", "kube-apiserver", "helm")}
        self._etcd_port, self._peer_port, self._port = reserve_ports(3)
        self._token = secrets.token_hex()
        self._url = f"https://127.0.0.1:{self._port}"
        headers = {"Authorization": f"Bearer {self._token}"}
        self.http = self.enter_context(httpx.Client(base_url=self._url, headers=headers, verify=False, timeout=30))

    def start(self):
        self._start_etcd()
        server = self._start_api_server()
        server.wait_for_port(self._port)
        server.wait_until(lambda: self.http.get("/readyz").is_success, "the API server to be ready")
        kubeconfig = {
            "clusters": [{"name": "test", "cluster": {"server": self._url, "insecure-skip-tls-verify": True}}],
            "users": [{"name": "test", "user": {"token": self._token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        }
        (self.directory / "kubeconfig").write_text(json.dumps(kubeconfig))

    def start_helm(self, *arguments):
        """Start helm in the background, since it waits for hooks that only the test can run."""
        target = ["--kubeconfig", self.directory / "kubeconfig", "--kube-context", "test"]
        log_path = self.directory / f"helm-{secrets.token_hex(4)}.log"
        command = [self._programs["helm"], *arguments, *target, "--kube-apiserver", self._url]
        return self.enter_context(Process(command, log_path, {"KUBECACHEDIR": self.directory / "cache"}))

    def get_resource(self, path):
        return self.http.get(path).raise_for_status().json()

    def create_resource(self, path, resource):
        response = self.http.post(path, json=resource)
        assert response.is_success, response.text

    def patch_resource(self, path, changes):
        headers = {"Content-Type": "application/merge-patch+json"}
        response = self.http.patch(path, content=json.dumps(changes), headers=headers)
        assert response.is_success, response.text

    def define_custom_resource(self, group, version, kind):
        """Register a custom resource that accepts any fields, replacing its operator's definition."""
        plural = f"{kind.lower()}s"
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        }
        definition = {"metadata": {"name": f"{plural}.{group}"}, "spec": spec}
        self.create_resource("/apis/apiextensions.k8s.io/v1/customresourcedefinitions", definition)
        wait_until(lambda: self.http.get(f"/apis/{group}/{version}/{plural}").is_success, f"{kind} to be served")

    def _start_etcd(self):
        client, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{self._peer_port}"
        options = {
            "data-dir": self.directory / "etcd",
            "listen-client-urls": client,
            "advertise-client-urls": client,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
            "unsafe-no-fsync": "true",
        }
        self._launch_program("etcd", options).wait_for_port(self._etcd_port)

    def _start_api_server(self):
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048).private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption()
        )
        (self.directory / "accounts.key").write_bytes(key)
        (self.directory / "tokens.csv").write_text(f"{self._token},test,test,system:masters\n")
        options = {
            "etcd-servers": f"http://127.0.0.1:{self._etcd_port}",
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self._port,
            "endpoint-reconciler-type": "none",
            "cert-dir": self.directory / "certificates",
            "token-auth-file": self.directory / "tokens.csv",
            "service-account-key-file": self.directory / "accounts.key",
            "service-account-signing-key-file": self.directory / "accounts.key",
            "service-account-issuer": self._url,
            "service-cluster-ip-range": "10.0.0.0/24",
        }
        return self._launch_program("kube-apiserver", options)

    def _launch_program(self, program, options):
        command = [self._programs[program], *(f"--{name}={value}" for name, value in options.items())]
        return self.enter_context(Process(command, self.directory / f"{program}.log"))
