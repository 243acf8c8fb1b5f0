"""Credentials that a suite spells out in a command, a setting or a variable. The job needs them, and no file may.

Each gets a name. What is written or shown has a stand-in with that name, and the value travels in the environment.
"""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from stepwatch.masking import Masker, as_passwords, is_credential, stand_in
from stepwatch.model.job import Job
from stepwatch.model.masked import each_text
from stepwatch.model.target import Target

Credentials = Mapping[str, str]
"""Values by name."""

_STAND_IN = re.compile(r"\*\*\*([A-Z_][A-Z0-9_]*)\*\*\*")


def credentials_in(texts: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Of some texts, each with the key that it stands under. One that the shell has keeps its name there."""
    masker, found = Masker(os.environ), dict[str, str]()
    in_shell = {value: name for name, value in os.environ.items() if name.isupper()}
    for key, text in texts:
        is_whole = is_credential(key, text)
        for value in [text] if is_whole else masker.found_in(text):
            if value not in found.values():
                own = key if is_whole else in_shell.get(value, f"{key}_SECRET")
                found[_unused(own, found)] = value
    return found


def _unused(wanted: str, taken: Credentials) -> str:
    name = re.sub(r"[^A-Z0-9_]|^(?=\d)", "_", wanted.upper())
    choices = [name, *(f"{name}_{number}" for number in range(2, len(taken) + 2))]
    return next(choice for choice in choices if choice not in taken)


def with_credentials(job: Job, settings: Mapping[str, str]) -> Job:
    """The job, knowing which of its texts are credentials."""
    container = job.target.container
    texts = [
        *job.env.items(),
        *settings.items(),
        *(("command", word) for word in (*job.argv, " ".join(job.argv))),
    ]
    texts.append(("setup", job.target.slurm.setup or ""))
    if container:
        texts += [
            ("setup", container.setup or ""),
            ("container", " ".join([container.image, *container.options])),
        ]
    found = credentials_in(texts)
    # A placeholder in a script is quoted for the shell, which spells an apostrophe in another way.
    quoted = {f"{name}_QUOTED": shlex.quote(value) for name, value in found.items() if "'" in value}
    in_scripts = {name: value for name, value in quoted.items() if any(value in word for word in job.argv)}
    return replace(job, credentials=found | in_scripts)


def concealed(data: Any, credentials: Credentials) -> Any:
    """JSON-like data with stand-ins. A value that may be there by chance is replaced only where it is a credential."""
    if not credentials:
        return data
    masker = Masker(as_passwords(credentials))
    longest_first = sorted(credentials.items(), key=lambda item: -len(item[1]))

    def conceal(text: str, _: str) -> str:
        for name, value in longest_first:
            if value in text and (
                value == text or any(each in value or value in each for each in masker.found_in(text))
            ):
                text = text.replace(value, stand_in(name))
        return text

    return each_text(data, conceal)


def revealed(data: Any) -> Any:
    """The inverse of `concealed`, as far as the variables that the stand-ins name are set."""
    return each_text(
        data, lambda text, _: _STAND_IN.sub(lambda found: os.environ.get(found[1]) or found[0], text)
    )


def still_concealed(text: str) -> list[str]:
    """The names of the stand-ins in a text."""
    return list(dict.fromkeys(_STAND_IN.findall(text)))


def concealed_job(job: Job) -> Job:
    """The job as it may be written and shown."""
    if not job.credentials:
        return job
    argv, env, target = concealed(
        [job.argv, dict(job.env), job.target.model_dump(exclude_unset=True)], job.credentials
    )
    return replace(job, argv=argv, env=env, target=Target.model_validate(target))


def read_from_variables(line: str, names: Iterable[str], prefix: str = "") -> str:
    """A shell line that `shlex` has quoted, with each stand-in, which is then in single quotes, as a variable."""
    for name in names:
        variable = f'"${prefix}{name}"'
        line = line.replace(f"='{stand_in(name)}'", f"={variable}").replace(stand_in(name), f"'{variable}'")
    return line
