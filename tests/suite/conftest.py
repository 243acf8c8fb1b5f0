import textwrap
from pathlib import Path

import pytest


@pytest.fixture
def suite():
    """Writes suite.yaml from its text after the line that names it, so that the text begins on line 2."""

    def write(text):
        Path("suite.yaml").write_text("name: s" + textwrap.dedent(text))

    return write
