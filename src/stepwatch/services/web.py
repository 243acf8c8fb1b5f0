"""JSON over HTTP for GitHub and webhooks. No message holds an address, which may be a secret."""

import json
import time
import urllib.request
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from email.message import Message
from http.client import HTTPException
from typing import TypeVar
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit

from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from stepwatch.errors import ServiceError, UserError
from stepwatch.text import printable

T = TypeVar("T")

TIMEOUT = 30.0
_ATTEMPTS, _LONGEST_WAIT = 4, 120
_UNSPECIFIED_WAIT = 60
"""What GitHub asks for where a rate limit names no time."""
_LARGEST_ANSWER = 64 << 20


class RequestError(ServiceError):
    """A request that failed."""

    def __init__(self, cause: str, *, code: int = 0, wait: float | None = None, unsure: bool = False) -> None:
        super().__init__(cause)
        self.code = code
        self.wait = wait
        """The least number of seconds before another try; None where that would not help."""
        self.unsure = unsure
        """Whether the server may have acted on it all the same."""


@dataclass(frozen=True)
class Answer:
    body: bytes
    headers: Message


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would take the token elsewhere, and turn a POST into a GET."""

    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def web_address(variable: str, value: str) -> str:
    """The value of an environment variable that must be an http(s) address."""
    value = value.strip()
    try:
        parts = urlsplit(value)
        sound = (
            parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.username
        )
    except ValueError:
        sound = False
    if not (sound and is_header_safe(value)):
        raise UserError(f"${variable} is not set to an address such as https://host/path.")
    return value


def is_header_safe(text: str) -> bool:
    return text.isascii() and text.isprintable() and " " not in text


def send(method: str, address: str, body: object = None, headers: Mapping[str, str] | None = None) -> Answer:
    """One try. Raises `RequestError`."""
    request = urllib.request.Request(
        address,
        None if body is None else json.dumps(body).encode(),
        {"Content-Type": "application/json", "User-Agent": "stepwatch", **(headers or {})},
        method=method,
    )
    try:
        try:
            with urllib.request.build_opener(_NoRedirects).open(request, timeout=TIMEOUT) as response:
                return Answer(response.read(_LARGEST_ANSWER), response.headers)
        except HTTPError as error:
            with error:
                raise _refusal(error.code, error.headers, error.read(4096)) from None
    except URLError as error:  # raised only before the request is out
        raise RequestError(f"no connection ({error.reason})", wait=0) from None
    except (OSError, HTTPException) as error:
        raise RequestError(f"no answer ({type(error).__name__})", wait=0, unsure=True) from None


def with_retries(work: Callable[[], T]) -> T:
    """Try again while that may help, waiting as long as the server asks, and longer each time."""

    def worth_it(error: BaseException) -> bool:
        return isinstance(error, RequestError) and error.wait is not None and error.wait <= _LONGEST_WAIT

    def pause(state: RetryCallState) -> float:
        error = state.outcome and state.outcome.exception()
        return max(getattr(error, "wait", 0), 2.0 ** (state.attempt_number - 1))

    stop = stop_after_attempt(_ATTEMPTS)
    return Retrying(time.sleep, stop, pause, retry_if_exception(worth_it), reraise=True)(work)


def _refusal(code: int, headers: Message, body: bytes) -> RequestError:
    text = body.decode(errors="replace")
    try:
        text = str(json.loads(text)["message"])
    except (ValueError, KeyError, TypeError):
        text = "" if "/" in text else text  # an error page may repeat the address
    cause = f"HTTP {code} {printable(text.strip()[:200])}".strip().rstrip(".")
    after, reset = headers.get("Retry-After", ""), headers.get("X-RateLimit-Reset", "")
    wait: float | None = float(after) if after.isdecimal() else None
    if wait is None and code in (403, 429):
        if headers.get("X-RateLimit-Remaining") == "0" and reset.isdecimal():
            wait = max(float(reset) - time.time(), 0) + 1
        elif code == 429 or "rate limit" in text.lower():
            wait = _UNSPECIFIED_WAIT
    if wait is not None:
        cause += f"; it asks for a pause of {wait:.0f} s"
    return RequestError(
        cause, code=code, wait=0 if wait is None and code >= 500 else wait, unsure=code == 504
    )
