"""Progress bars as the real tqdm draws them, on a clock of the test's own."""

import io
from contextlib import contextmanager
from types import SimpleNamespace

import pytest
from tqdm import std as tqdm


class Screen(io.StringIO):
    """Both output streams of a made-up trainer."""

    def __init__(self):
        super().__init__()
        self.clock = SimpleNamespace(now=0.0)

    def say(self, *lines):
        self.write("".join(f"{line}\n" for line in lines))
        return self

    @contextmanager
    def bar(self, total, title=None):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tqdm, "time", lambda: self.clock.now)
            with tqdm.tqdm(total=total, desc=title, file=self) as bar:
                yield bar

    def fill(self, total, seconds, title=None, upto=None, each=lambda bar, step: None):
        with self.bar(total, title) as bar:
            for step in range(1, (upto or total) + 1):
                self.clock.now += seconds
                bar.update()
                each(bar, step)
        return self

    def __bytes__(self):
        return self.getvalue().encode()
