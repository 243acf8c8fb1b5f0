"""A stand-in for the kubelet, which cannot run here. The API server and the Job controller are real.

It binds pods to its node, runs their commands as processes with their volumes mounted, reports their status, and
serves their logs to the API server. It pulls no image: one named `missing` cannot be found.
"""

import base64
import json
import os
import re
import shlex
import ssl
import subprocess
import threading
import time
from datetime import datetime, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.error import HTTPError
from urllib.parse import parse_qs, urlsplit
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

NODE = "node1"
IMAGE_ID = "example.com/jax@sha256:" + "ab" * 32
PODS = "/api/v1/namespaces/default/pods"


class Container:
    def __init__(self, argv, env):
        self.lines = []
        self.process = subprocess.Popen(argv, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.reader = threading.Thread(target=self._read, daemon=True)
        self.reader.start()

    def _read(self):
        with self.process:
            for line in self.process.stdout:
                seconds, nanoseconds = divmod(time.time_ns(), 10**9)
                stamp = (
                    f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%dT%H:%M:%S}.{nanoseconds:09}Z "
                )
                self.lines.append(stamp.encode() + line)


class Kubelet:
    def __init__(self, folder, server, token):
        self.folder, self.server, self.token = folder, server, token
        self.containers, self.by_name, self.reported = {}, {}, set()
        certificate, key = folder / "certs/apiserver.crt", folder / "certs/apiserver.key"
        trust = ssl.create_default_context(cafile=certificate)
        trust.verify_flags &= ~ssl.VERIFY_X509_STRICT
        self.opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust))
        self.logs = ThreadingHTTPServer(("127.0.0.1", 0), self._handler())
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.logs.socket = tls.wrap_socket(self.logs.socket, server_side=True)
        self.stopping = threading.Event()
        self.threads = [threading.Thread(target=job) for job in (self.logs.serve_forever, self._loop)]

    def __enter__(self):
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self.logs.server_port}},
        }
        self.api("POST", "/api/v1/nodes", {"metadata": {"name": NODE}, "status": status})
        for thread in self.threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.logs.shutdown()
        for thread in self.threads:
            thread.join()
        self.logs.server_close()
        for container in self.containers.values():
            container.process.terminate()

    def api(self, method, path, body=None):
        kind = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        request = Request(self.server + path, body and json.dumps(body).encode(), headers, method=method)
        with self.opener.open(request) as response:
            return json.load(response)

    def _loop(self):
        while not self.stopping.wait(0.2):
            for pod in self.api("GET", PODS)["items"]:
                try:
                    self._sync(pod, f"{PODS}/{pod['metadata']['name']}")
                except HTTPError as error:
                    error.close()
                    if error.code not in (404, 409):  # it has changed since it was listed
                        raise

    def _sync(self, pod, path):
        metadata, spec = pod["metadata"], pod["spec"]["containers"][0]
        container = self.containers.get(metadata["uid"])
        if pod["spec"].get("nodeSelector"):
            return
        if not pod["spec"].get("nodeName"):
            self.api(
                "POST", f"{path}/binding", {"metadata": {"name": metadata["name"]}, "target": {"name": NODE}}
            )
        elif container and container.reader.is_alive():
            if metadata.get("deletionTimestamp"):
                container.process.terminate()
        elif container and metadata["uid"] not in self.reported:
            code = container.process.returncode
            reason = "Completed" if not code else "OOMKilled" if code == 137 else "Error"
            self._report(
                path, "Failed" if code else "Succeeded", terminated={"exitCode": code, "reason": reason}
            )
            self.reported.add(metadata["uid"])
        elif metadata.get("deletionTimestamp"):
            if pod["status"]["phase"] == "Pending":
                self._report(path, "Failed", terminated={"exitCode": 137, "reason": "ContainerStatusUnknown"})
            self.api("DELETE", f"{path}?gracePeriodSeconds=0")
        elif spec["image"] == "missing":
            self._report(path, "Pending", waiting={"reason": "ErrImageNeverPull", "message": "not present"})
        elif not container:
            self.containers[metadata["uid"]] = self.by_name[metadata["name"]] = self._start(pod, spec)
            self._report(path, "Running", running={})

    def _report(self, path, phase, **state):
        status = {"name": "trainer", "image": "x", "imageID": IMAGE_ID, "ready": False, "restartCount": 0}
        self.api(
            "PATCH",
            f"{path}/status",
            {"status": {"phase": phase, "containerStatuses": [status | {"state": state}]}},
        )

    def _start(self, pod, spec):
        env = {"PATH": os.environ["PATH"]}
        for variable in spec["env"]:
            env[variable["name"]] = self._value(pod, variable)
        volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
        script = []
        for mount in spec["volumeMounts"]:
            volume, source = volumes[mount["name"]], self.folder / pod["metadata"]["uid"] / mount["name"]
            source.mkdir(parents=True, exist_ok=True)
            if "configMap" in volume:
                found = self.api(
                    "GET", f"/api/v1/namespaces/default/configmaps/{volume['configMap']['name']}"
                )
                for name, text in found["data"].items():
                    (source / name).write_text(text)
            script.append(shlex.join(["mkdir", "-p", mount["mountPath"]]))
            script.append(shlex.join(["mount", "--bind", str(source), mount["mountPath"]]))

        def expand(match):
            return "$" if match[0] == "$$" else env.get(match[1], match[0])

        command = [re.sub(r"\$\$|\$\((\w+)\)", expand, word) for word in spec["command"]]
        return Container(
            ["unshare", "--mount", "sh", "-ec", "; ".join([*script, 'exec "$@"']), "sh", *command], env
        )

    def _value(self, pod, variable):
        source = variable.get("valueFrom", {})
        if secret := source.get("secretKeyRef"):
            found = self.api("GET", f"/api/v1/namespaces/default/secrets/{secret['name']}")
            return base64.b64decode(found["data"][secret["key"]]).decode()
        if field := source.get("fieldRef"):
            index = pod["metadata"]["annotations"]["batch.kubernetes.io/job-completion-index"]
            return NODE if field["fieldPath"] == "spec.nodeName" else index
        return variable["value"]

    def _handler(self):
        kubelet = self

        class Logs(BaseHTTPRequestHandler):
            def do_GET(self):
                url = urlsplit(self.path)  # /containerLogs/NAMESPACE/POD/CONTAINER
                query, container = parse_qs(url.query), kubelet.by_name[url.path.split("/")[3]]
                since = query.get("sinceTime", [""])[0][:19].encode()
                self.send_response(200)
                self.end_headers()
                sent, more = 0, True
                while more:
                    more = "follow" in query and container.reader.is_alive()
                    lines = container.lines[sent:]
                    sent += len(lines)
                    self.wfile.write(b"".join(line for line in lines if line >= since))
                    time.sleep(0.05)

            def log_message(self, *_):
                pass

        return Logs
