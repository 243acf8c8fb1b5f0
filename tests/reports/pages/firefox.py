"""A distribution's own Firefox, driven through WebDriver BiDi. Playwright needs a patched build."""

import itertools
import json
import subprocess
import time
from contextlib import contextmanager

from websockets.sync.client import connect

_PATIENCE = 180


class Firefox:
    def __init__(self, socket):
        self._socket, self._ids = socket, itertools.count()
        self.logged = []
        """Console messages and uncaught errors."""
        self._send("session.new", capabilities={})
        self._send("session.subscribe", events=["log.entryAdded"])
        self._tab = self._send("browsingContext.create", type="tab")["context"]

    def open(self, address):
        self._send("browsingContext.navigate", context=self._tab, url=address, wait="complete")

    def call(self, function, *args):
        """The result of a JavaScript function."""
        expression = f"Promise.resolve(({function})(...{json.dumps(args)})).then(JSON.stringify)"
        target = {"context": self._tab}
        answer = self._send("script.evaluate", expression=expression, target=target, awaitPromise=True)
        assert answer["type"] == "success", answer
        return json.loads(answer["result"].get("value", "null"))

    def _send(self, method, **params):
        self._socket.send(json.dumps({"id": next(self._ids), "method": method, "params": params}))
        while (message := json.loads(self._socket.recv(_PATIENCE)))["type"] == "event":
            self.logged.append(message["params"]["text"])
        assert message["type"] == "success", message
        return message["result"]


@contextmanager
def running(program, profile):
    profile.mkdir()
    argv = [program, "--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"]
    with subprocess.Popen(argv, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            with connect(f"ws://127.0.0.1:{_port(profile)}/session", open_timeout=_PATIENCE) as socket:
                yield Firefox(socket)
        finally:
            process.kill()


def _port(profile):
    """Firefox writes it into its profile once it listens."""
    file, deadline = profile / "WebDriverBiDiServer.json", time.monotonic() + _PATIENCE
    while not (file.exists() and file.stat().st_size):
        assert time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.1)
    return json.loads(file.read_text())["ws_port"]
