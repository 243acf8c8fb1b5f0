"""The `sources:` and `builds:` keys of a suite."""

import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, model_validator

from stepwatch.model.fields import Command, Duration, Flag, Name, Strict, Text, Texts, Variable, Variables
from stepwatch.model.target import Container, Image


def _key(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,63}", name, re.ASCII):
        raise ValueError(f"{name!r} will name a folder: use letters, digits, `_` and `-`")
    return name


def _no_option(text: str) -> str:
    if text.startswith("-") or not text:
        raise ValueError(f"git would not take {text!r}")
    return text


def _no_password(url: str) -> str:
    if re.match(r"https?://[^/]*@|\w+://[^/@]*:[^/@]*@", url):
        raise ValueError("this address holds credentials, which would be stored. Use a git credential helper")
    return url


Key = Annotated[str, AfterValidator(_key)]


class Source(Strict):
    """A git repository at a ref. `${{ sources.NAME }}` is its checkout."""

    git: Annotated[Text, AfterValidator(_no_option), AfterValidator(_no_password)]
    """An address or a folder. Only what is committed counts. For a private repository, use SSH or a git
    credential helper.
    """
    ref: Annotated[Text, AfterValidator(_no_option)] = "HEAD"
    """A branch, a tag or a commit."""
    submodules: Flag = False
    """Whether to check out its submodules too."""
    patches: Texts = Field(default=[])
    """Files for `git apply`."""


class Build(Strict):
    """A step that makes files or an image. `${{ builds.NAME }}` is the folder or the image."""

    command: Command | None = None
    """Writes its files into `${{ build.output }}`."""
    image: Image | None = None
    """The image that the command makes, if it makes one."""
    dockerfile: Text | None = None
    """Build this in place of running a command, with workdir as the context."""
    args: dict[Name, Text] = Field(default={})
    """The build arguments of the Dockerfile."""
    push: Image | None = None
    """A repository to push the image to, with the engine's own login. Other machines need that."""
    engine: Literal["docker", "podman"] | None = None
    """What builds the image. By default the target's engine."""
    container: Container | None = None
    """Where the command runs. By default on this machine. It gets no GPU unless its `options` give one."""
    workdir: Text | None = None
    """Where the command starts."""
    env: dict[Variable, Text] = Field(default={})
    """Environment variables."""
    secrets: Variables = Field(default=[])
    """Names of variables to pass on and mask. A Dockerfile gets each as a secret mount with that id."""
    timeout: Duration | None = None
    """The time limit, such as `2h`."""
    inputs: Texts = Field(default=[])
    """All files and folders that the command reads, besides sources and other builds. A change builds anew."""
    cache: Flag = True
    """Set it to false for a command whose result changes by itself, such as fetching a nightly wheel."""

    @model_validator(mode="after")
    def _fits(self) -> Any:
        if (self.command is None) == (self.dockerfile is None):
            raise ValueError("give either `command` or `dockerfile`")
        if self.dockerfile and self.image:
            raise ValueError("`image` names what a command makes. A Dockerfile's image is named for you")
        if self.container and (self.dockerfile or self.image):
            raise ValueError("an image is built on this machine, not in a `container`")
        if self.container and self.container.engine == "pyxis":
            raise ValueError("a build runs on this machine, where there is no Pyxis")
        if self.push and not (self.dockerfile or self.image):
            raise ValueError("`push` needs an `image` or a `dockerfile`")
        if self.args and not self.dockerfile:
            raise ValueError("`args` are those of a `dockerfile`")
        return self
