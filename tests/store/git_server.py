"""A real bare repository, and git's own HTTP backend in front of it on loopback."""

import base64
import os
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.serving import serving

WRITER, READER = "ghs_secret", "may-only-read"
"""The tokens."""


def git(folder, *words):
    identity = ("-c", "user.name=t", "-c", "user.email=t@example.com")
    argv = ["git", "-C", str(folder), *identity, *words]
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def bare_repository(folder):
    folder.mkdir(parents=True)
    git(folder, "init", "--quiet", "--bare", "--template=")
    return folder


class GitServer(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.repository = folder, bare_repository(folder / "ml/training")
        self.site = f"http://127.0.0.1:{self.server_port}"
        self.answers_to_lose = 0
        """So many pushes are taken, and get no answer."""

    def url(self, token=None):
        return f"git+{self.site}/ml/training".replace("//", f"//ci:{token}@" if token else "//")


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        body, is_push = self.body(), "git-receive-pack" in self.path
        token = base64.b64decode(self.headers.get("Authorization", "")[6:]).decode().partition(":")[2]
        if token not in (WRITER, READER):
            return self.answer(401, ["WWW-Authenticate: Basic"])
        if is_push and token != WRITER:
            return self.answer(403)
        path, _, query = self.path.partition("?")
        variables = {
            "PATH": os.environ["PATH"],
            "GIT_PROJECT_ROOT": str(self.server.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "ci",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True)
        head, _, data = done.stdout.partition(b"\r\n\r\n")
        headers = head.decode().splitlines()
        status = next((int(line.split()[1]) for line in headers if line.startswith("Status:")), 200)
        if is_push and body and self.server.answers_to_lose:
            self.server.answers_to_lose -= 1
            return self.answer(502)
        return self.answer(status, headers, data)

    do_GET = do_POST = serve

    def body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:-2])
        self.rfile.readline()
        return b"".join(chunks)

    def answer(self, status, headers=(), data=b""):
        self.send_response(status)
        for line in (*headers, f"Content-Length: {len(data)}"):
            self.send_header(*line.split(": ", 1))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def running(folder):
    return serving(GitServer(folder))
