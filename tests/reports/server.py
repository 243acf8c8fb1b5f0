"""GitHub's issues and comments, and Slack's incoming webhooks, as their documentation describes them."""

import json
import threading
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlencode, urlsplit

from tests.serving import serving

BOT = {"login": "github-actions[bot]", "type": "Bot"}
ISSUES = "/repos/ml/training/issues"
COMMENTS = f"{ISSUES}/7/comments"


@dataclass
class Fault:
    """One answer in place of the proper one. Status 0 drops the connection."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)
    acts: bool = False
    """Whether the request takes effect all the same."""
    method: str | None = None


class Server(ThreadingHTTPServer):
    token = "ghs_secret"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.address, self.user = f"http://127.0.0.1:{self.server_port}", BOT
        self.comments, self.messages, self.requests, self.faults, self.pauses = [], [], [], [], []
        self.issues, self.lock = [], threading.Lock()
        self.hours = 0
        self.may_label = True
        """Without push access, the labels of a new issue are dropped in silence."""

    def add_comment(self, body, user):
        number = len(self.comments) + 1
        self.comments.append(
            {"id": number, "body": body, "user": user, "html_url": f"{self.address}/c/{number}"}
        )
        return self.comments[-1]

    def add_issue(self, title, body, user, labels=(), **more):
        number = len(self.issues) + 1
        address = f"https://github.example/ml/training/issues/{number}"
        fields = {"number": number, "html_url": address, "title": title, "body": body, "user": user}
        state = {"state": "open", "state_reason": None, "closed_at": None, "closed_by": None, "assignees": []}
        self.issues.append(
            fields | state | {"labels": [{"name": name} for name in labels], "said": []} | more
        )
        return self.issues[-1]

    def now(self):
        self.hours += 1
        return f"{datetime(2030, 1, 1, tzinfo=timezone.utc) + timedelta(hours=self.hours):%Y-%m-%dT%H:%M:%SZ}"

    def say(self, issue, user, text):
        issue["said"].append({"user": user, "body": text, "created_at": self.now()})

    def close(self, issue, user, reason):
        issue.update(state="closed", state_reason=reason, closed_by=user, closed_at=self.now())

    def page(self, url, items):
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        page, size = int(query.get("page", 1)), min(int(query.get("per_page", 30)), 100)
        link = f'<{self.address}{url.path}?{urlencode(query | {"page": page + 1})}>; rel="next"'
        return 200, items[(page - 1) * size : page * size], {"Link": link} if page * size < len(items) else {}

    def of_issues(self, method, url, body):
        """The list is newest first, has pull requests too, and by default only what is open."""
        if len(body.get("title", "")) > 256 or body.get("state_reason") not in (
            None,
            "completed",
            "not_planned",
        ):
            return 422, {"message": "Validation Failed"}
        if (method, url.path) == ("GET", ISSUES):
            query = parse_qs(url.query)
            listed = [
                issue
                for issue in reversed(self.issues)
                if not issue.get("deleted")
                and query.get("state", ["open"])[0] in ("all", issue["state"])
                and all({"name": name} in issue["labels"] for name in query.get("labels", ()))
            ]
            return self.page(url, listed)
        if (method, url.path) == ("POST", ISSUES):
            return 201, self.add_issue(
                body["title"], body["body"], self.user, body["labels"] if self.may_label else ()
            )
        issue = self.issues[int(url.path.rpartition("/")[2]) - 1]
        if issue.get("deleted"):
            return 410, {"message": "This issue was deleted"}
        if body.get("state", issue["state"]) != issue["state"]:  # else the reason is ignored
            if body["state"] == "open":
                issue.update(state_reason="reopened", closed_at=None)
            else:
                self.close(issue, self.user, body.get("state_reason", "completed"))
        issue.update({key: body[key] for key in ("title", "body", "state") if key in body})
        return 200, issue

    def github(self, method, url, body):
        if url.path == "/user":
            return (
                (403, {"message": "Resource not accessible by integration"})
                if self.user == BOT
                else (200, self.user)
            )
        if method == "GET" and url.path == COMMENTS:
            return self.page(url, self.comments)
        if method == "GET" and url.path.startswith(ISSUES) and url.path.endswith("/comments"):
            return self.page(url, self.issues[int(url.path.split("/")[-2]) - 1]["said"])
        if len(body.get("body", "")) > 65536:
            return 422, {"message": "Validation Failed"}
        if url.path.startswith(ISSUES) and "/comments" not in url.path:
            with self.lock:
                return self.of_issues(method, url, body)
        if method == "POST" and url.path == COMMENTS:
            return 201, self.add_comment(body["body"], self.user)
        for comment in self.comments:
            if method == "PATCH" and url.path == f"/repos/ml/training/issues/comments/{comment['id']}":
                comment.update(body)
                return 200, comment
        return 404, {"message": "Not Found"}


class Handler(BaseHTTPRequestHandler):
    def serve(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        server.requests.append(self.command)
        due = server.faults and getattr(server.faults[0], "method", None) in (None, self.command)
        fault = server.faults.pop(0) if due else None
        answer = self.act(body) if fault is None or fault.acts else None
        if fault is None:
            self.answer(*answer)
        elif fault.status:
            self.answer(fault.status, fault.body, fault.headers)

    do_GET = do_POST = do_PATCH = serve

    def act(self, body):
        if self.path.startswith("/services/"):
            if not body.get("text"):
                return 400, "no_text"
            self.server.messages.append(body)
            return 200, "ok"
        if self.headers["Authorization"] != f"Bearer {self.server.token}":
            return 401, {"message": "Bad credentials"}
        return self.server.github(self.command, urlsplit(self.path), body)

    def answer(self, status, body, headers=()):
        data = (body if isinstance(body, str) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(data), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *_):
        pass


def running():
    return serving(Server())
