"""The launchers, by the name that a target gives."""

from collections.abc import Callable

from stepwatch.launchers.base import Launcher
from stepwatch.launchers.local import Local

LAUNCHERS: dict[str, Callable[[], Launcher]] = {
    "local": Local,
}
