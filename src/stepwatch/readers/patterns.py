"""Regular expressions that are compiled at their first use. A log needs few of all the trainers' patterns."""

import re
from typing import Any, cast


class _Lazy:
    def __init__(self, source: str, flags: int) -> None:
        self._source, self._flags = source, flags

    def __getattr__(self, name: str) -> Any:
        found = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, found)
        return found


def lazy_pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Use it through its methods, not as an argument to a function of `re`."""
    return cast(re.Pattern[str], _Lazy(source, flags))
