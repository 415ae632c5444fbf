"""Runs a pod's container as a local process, with the command, environment and volumes that a node would give it."""

import base64

import httpx

from tests.support.processes import reserve_ports


class LocalPod:
    """Only two things change: mount paths move under `root`, and ports move to free ones on loopback."""

    def __init__(self, api, namespace, spec, root):
        self._api, self._namespace, self._root = api, namespace, root
        (self.container,) = spec["containers"]
        declared = self.container.get("ports", [])
        self.ports = dict(zip((port["name"] for port in declared), reserve_ports(len(declared)), strict=True))
        self._addresses = {f"0.0.0.0:{p['containerPort']}": f"127.0.0.1:{self.ports[p['name']]}" for p in declared}
        volumes = {volume["name"]: volume for volume in spec["volumes"]}
        for mount in self.container["volumeMounts"]:
            directory = root / mount["mountPath"].lstrip("/")
            directory.mkdir(parents=True)
            for name, content in self._read_volume_files(volumes[mount["name"]]).items():
                (directory / name).write_text(content)

    def start(self, commands):
        program, *arguments = self.container["command"] + self.container["args"]
        assert program == "streamproc"
        environment = {variable["name"]: self._resolve_variable(variable) for variable in self.container["env"]}
        self.process = commands.start(*arguments, env=environment)
        return self

    def wait_for_probes(self):
        for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
            request = self.container[probe]["httpGet"]
            port = self.ports[request["port"]]
            self.process.wait_for_port(port)
            url = f"http://127.0.0.1:{port}{request['path']}"
            self.process.wait_until(lambda url=url: httpx.get(url, timeout=30).is_success, probe)

    def _resolve_variable(self, variable):
        if source := variable.get("valueFrom"):
            return self._read_secret(source["secretKeyRef"]["name"])[source["secretKeyRef"]["key"]]
        value = variable.get("value", "")
        if value.startswith("/"):
            assert any(value.startswith(mount["mountPath"]) for mount in self.container["volumeMounts"]), value
            return self._root / value.lstrip("/")
        return self._addresses[value] if value.startswith("0.0.0.0") else value

    def _read_volume_files(self, volume):
        if source := volume.get("configMap"):
            return self._api.get_resource(f"/api/v1/namespaces/{self._namespace}/configmaps/{source['name']}")["data"]
        if source := volume.get("secret"):
            secret = self._read_secret(source["secretName"])
            return {item["path"]: secret[item["key"]] for item in source.get("items", [])} or secret
        return {}

    def _read_secret(self, name):
        data = self._api.get_resource(f"/api/v1/namespaces/{self._namespace}/secrets/{name}")["data"]
        return {key: base64.b64decode(value).decode() for key, value in data.items()}
