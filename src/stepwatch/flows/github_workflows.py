"""The workflows that `init --github` writes."""

import json
from dataclasses import dataclass
from functools import partial
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import jinja2

from stepwatch.errors import UserError
from stepwatch.services.context import web_address
from stepwatch.services.git import ask, commit_of
from stepwatch.suite import find_suite
from stepwatch.suite.cases import LOCAL, secrets_of
from stepwatch.suite.load import load_suite
from stepwatch.suite.schema import Suite
from stepwatch.suite.starter import write_starter

_QUICK = "quick"
"""The tag of the benchmarks that run on every push, if any has it."""
_EXTRA_OF_EXPORT = {"rocm-jax-db": "mysql", "bigquery": "bigquery"}
_ROCM_JAX_SECRETS = tuple(f"ROCM_JAX_DB_{part}" for part in ("HOSTNAME", "USERNAME", "PASSWORD", "NAME"))
_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_SECRET_OR_BRANCH = (
    "${{ secrets.STEPWATCH_STORE || format('git+{0}/{1}', github.server_url, github.repository) }}"
)
_ON_BRANCH = "${{ !cancelled() && hashFiles('stepwatch-site/index.html') != '' && github.ref_name == %s }}"
_MOST_SOURCE_INPUTS = 20
"""A workflow may have 25 inputs, and there are five others."""


@dataclass(frozen=True)
class WrittenWorkflows:
    paths: list[Path]
    source: str | None
    """Where the workflows install stepwatch from, if this installation tells."""
    branch: str
    """The one that was taken for the default branch."""


def write_workflows(path: Path, issues: bool = False, pages: bool = False) -> WrittenWorkflows:
    """Write both workflows for the suite at a path, and a starter suite if there is none. Nothing is replaced.

    With `issues`, they keep a GitHub issue for each incident. With `pages`, they publish the dashboard.
    """
    folder = next(each for each in (path.absolute(), *path.absolute().parents) if each.is_dir())
    root = Path(ask(folder, "rev-parse", "--show-toplevel") or Path.cwd()).resolve()
    if not folder.resolve().is_relative_to(root):
        raise UserError(
            f"{path} is in no git repository, nor below this folder. Run this in your repository."
        )
    targets = [root / ".github" / "workflows" / f"stepwatch-{kind}.yml" for kind in ("push", "nightly")]
    if existing := next(filter(Path.exists, targets), None):
        raise UserError(f"{existing} already exists. Remove it first.")
    found = find_suite(path) if path.is_dir() else path if path.exists() else None
    file, source = found or write_starter(path), _source()
    suite = load_suite(file)
    branch = _default_branch(root)
    values = {
        "suite": (file.parent.resolve() / file.name).relative_to(root).as_posix(),
        "branch": branch,
        "on_default_branch": _ON_BRANCH % _literal(branch),
        "has_store": bool(suite.store),
        "store": "${{ secrets.STEPWATCH_STORE }}" if suite.store else _SECRET_OR_BRANCH,
        "pages": pages,
        "source": _or("vars.STEPWATCH_INSTALL", source),
        "issues": issues,
        **_needs(suite),
    }
    quick = any(_QUICK in benchmark.tags for benchmark in suite.benchmarks)
    targets[0].parent.mkdir(parents=True, exist_ok=True)
    for target, nightly in zip(targets, (False, True), strict=True):
        tags = _QUICK if quick and not nightly else ""
        own = {
            "name": target.stem,
            "nightly": nightly,
            "tags": tags,
            "tags_expression": _or("inputs.tags", tags),
        }
        target.write_text(_template().render(values | own), "utf-8")
    return WrittenWorkflows([*([] if found else [file]), *targets], source, branch)


def _default_branch(root: Path) -> str:
    """A checkout that was not cloned has no `origin/HEAD`, and then its branches must tell."""
    if head := ask(root, "symbolic-ref", "--short", "--quiet", "refs/remotes/origin/HEAD"):
        return head.removeprefix("origin/")
    current = ask(root, "symbolic-ref", "--short", "--quiet", "HEAD")
    for refs in ("refs/remotes/origin", "refs/heads"):
        if usual := [name for name in _USUAL_BRANCHES if commit_of(root, f"{refs}/{name}")]:
            return current if current and current in usual else usual[0]
    return current or _USUAL_BRANCHES[0]


def _needs(suite: Suite) -> dict[str, Any]:
    """What the job that trains needs for this suite."""
    formats = {export.format for export in suite.exports}
    extras = {_EXTRA_OF_EXPORT[each] for each in formats if each in _EXTRA_OF_EXPORT}
    if any(each.trainer == "builtin" for each in (suite.defaults, *suite.benchmarks)):
        extras.add("jax")
    secrets = secrets_of(suite).union(_ROCM_JAX_SECRETS if "rocm-jax-db" in formats else ())
    outputs = [export.output for export in suite.exports if export.output]
    # Only the runner knows its GPU, so no job can be planned for a benchmark that may be skipped there.
    may_be_skipped = any(each.only_on or each.uses for each in (suite.defaults, *suite.benchmarks))
    return {
        "extras": f"[{','.join(sorted(extras))}]" if extras else "",
        "secrets": sorted(secrets),
        "google": "bigquery" in formats,
        "outputs": outputs,
        "one_job": bool(suite.builds or outputs or may_be_skipped),
        "targets": list(suite.targets) or [LOCAL],
        "sources": list(suite.sources)[:_MOST_SOURCE_INPUTS],
    }


def _template() -> jinja2.Template:
    """Its delimiters leave `${{ }}` to GitHub."""
    environment = jinja2.Environment(
        "<%", "%>", "<<", ">>", "<#", "#>", trim_blocks=True, keep_trailing_newline=True
    )
    environment.filters["quoted"] = partial(json.dumps, ensure_ascii=False)
    return environment.from_string(files("stepwatch.suite").joinpath("workflow.yml.jinja").read_text("utf-8"))


def _or(expression: str, default: str | None) -> str:
    fallback = f" || {_literal(default)}" if default else ""
    return f"${{{{ {expression}{fallback} }}}}"


def _literal(text: str) -> str:
    return "'{}'".format(text.replace("'", "''"))


def _source() -> str | None:
    """The repository and commit that this very stepwatch came from, as pip recorded them."""
    origin = json.loads(distribution("stepwatch").read_text("direct_url.json") or "{}")
    address, commit = origin.get("url", ""), origin.get("vcs_info", {}).get("commit_id")
    if address.startswith("file:"):
        checkout = Path(unquote(urlsplit(address).path))
        if not (checkout / ".git").exists():
            return None
        address = ask(checkout, "config", "--get", "remote.origin.url") or ""
        commit = commit or commit_of(checkout, "HEAD")
    return f"git+{site}@{commit}" if commit and (site := web_address(address)) else None
