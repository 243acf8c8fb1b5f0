"""`git+URL[#BRANCH]`: which branch of which repository, and with what credentials."""

import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

from stepwatch import rundir
from stepwatch.errors import UserError
from stepwatch.model.masked import run_masker

_PREFIX, _USUAL_BRANCH = "git+", "stepwatch"
_URL = re.compile(
    r"(?P<scheme>https?|ssh)://(?:(?P<user>[^/:@]*)(?::(?P<password>[^/]*))?@)?(?P<host>[\w\[][\w.:\[\]-]*)(?P<path>/[^@?]+)"
)
_AS_FOR_SCP = re.compile(r"(?:\w[\w.-]*@)?\w[\w.-]*:(?![:/]/|:)[^@]+")
_BRANCH = re.compile(r"(?!.*(?:\.\.|\.lock\b|\.$))\w[\w.-]*(?:/\w[\w.-]*)*")
_ANY_USER = "x-access-token"
"""GitHub's name for whoever has a token. GitLab takes any name with one."""


@dataclass(frozen=True)
class BranchAddress:
    remote: str
    """As git is given it, with no secret."""
    branch: str
    site: str = ""
    """The scheme and the host, to which alone the password may go."""
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    """Without one, git uses the user's own credentials."""

    @property
    def name(self) -> str:
        return f"{_PREFIX}{self.remote}" + ("" if self.branch == _USUAL_BRANCH else f"#{self.branch}")


def is_git(text: str) -> bool:
    return text.startswith(_PREFIX)


def parse_address(text: str) -> BranchAddress:
    """No error repeats the text, which may hold a password."""
    remote, _, branch = text.strip().removeprefix(_PREFIX).partition("#")
    branch = branch or _USUAL_BRANCH
    if not _BRANCH.fullmatch(branch):
        raise UserError(
            "What follows # in the store's address is no name of a branch, such as #perf-history."
        )
    url = _URL.fullmatch(remote)
    if url and url["scheme"] != "ssh":
        return _over_http(url, branch)
    if (url and url["password"] is None) or remote.startswith("file://") or _AS_FOR_SCP.fullmatch(remote):
        return BranchAddress(remote, branch)
    if remote and remote.isprintable() and ":" not in remote:
        return BranchAddress(str(rundir.expanded(remote).absolute()), branch)
    raise UserError(
        "The store's address is not git+https://HOST/REPOSITORY, git+ssh://USER@HOST/REPOSITORY or git+file:///PATH. "
        "A branch follows as #NAME, and a token goes in $STEPWATCH_GIT_TOKEN."
    )


def _over_http(url: re.Match[str], branch: str) -> BranchAddress:
    """The user's name is left out of the address too, since it may be a token of a kind that we do not know."""
    site, path = f"{url['scheme']}://{url['host']}", url["path"].rstrip("/")
    user, password = unquote(url["user"] or ""), unquote(url["password"] or "")
    if not password and run_masker().text(user) != user:  # GitHub takes a token in place of the name
        user, password = "", user
    password = (password or os.environ.get("STEPWATCH_GIT_TOKEN") or _token_of_job(site)).strip()
    return BranchAddress(site + path, branch, site, user or _ANY_USER, password)


def _token_of_job(site: str) -> str:
    """A GitHub Actions job's own, for its own server only."""
    is_own = site == os.environ.get("GITHUB_SERVER_URL", "").rstrip("/")
    return os.environ.get("GITHUB_TOKEN") or os.environ.get("GH_TOKEN", "") if is_own else ""
