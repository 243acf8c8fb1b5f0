"""A suite whose trainer prints whatever figures its settings give it, and notes each run."""

from pathlib import Path

from tests.launching.helpers import write_suite

SCRIPT = r"""
echo "$*" >> ran; n=$(wc -l < ran)
[ "$n" = "$(cat wait-at 2>/dev/null)" ] && { touch waiting; until [ -e go ]; do sleep 0.05; done; }
awk -v n="$n" -v seconds="$1" -v memory="$2" -v score="$3" -v digits="${DIGITS:-6}" 'BEGIN {
  noise = 1 + ((n * n * 7919) % 101 - 50) / 50000
  for (i = 0; i < 12; i++) {
    printf "stepwatch: {\"step\": %d, \"seconds\": %." digits "f, ", i, i ? seconds * noise : 9
    printf "\"memory_bytes\": %s, \"score\": %f}\n", memory, score * noise
  }
}'
"""


def figures_suite(benchmark=(), checks=(), **keys):
    Path("figures.sh").write_text(SCRIPT)
    own = {
        "name": "mine",
        "command": "sh figures.sh ${{ settings.seconds }} ${{ settings.memory }} ${{ settings.score }}",
        "python": "true",
        "settings": {"seconds": 1, "memory": "1e9", "score": 1},
    }
    write_suite(own | dict(benchmark), checks={"ignore": ["compilation", "loss"], **dict(checks)}, **keys)


def ran():
    """The arguments of each run that has begun."""
    return Path("ran").read_text().splitlines() if Path("ran").exists() else []
