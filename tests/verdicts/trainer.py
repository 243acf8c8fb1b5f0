"""A trainer that takes no time, for the tests of reruns. Its noise is seeded by how often it has been run."""

import subprocess
from pathlib import Path

import yaml

SCRIPT = r"""
echo >> "$COUNT"; n=$(wc -l < "$COUNT")
[ "$n" = "$STOP_AT" ] && { touch "$COUNT.stopped"; sleep 60; }
[ "$1" = crash ] && exit 1
[ -n "$STEPWATCH_PROFILE_DIR" ] && mkdir -p "$STEPWATCH_PROFILE_DIR" && cp "$1.json" "$STEPWATCH_PROFILE_DIR/trace.json"
awk -v n="$n" -v base="$1" 'BEGIN {
  seconds = base * (1 + ((n * n * 7919) % 101 - 50) / 25000)
  for (i = 0; i < 12; i++) printf "stepwatch: {\"step\": %d, \"seconds\": %.6f}\n", i, i ? seconds : 9
}'
"""


def suite(argument, folder=".", benchmark=(), **keys):
    """A suite whose benchmark's steps take `argument` seconds: a shell word."""
    home = Path.cwd()
    (home / "train.sh").write_text(SCRIPT)
    own = {"name": "mine", "command": f"sh {home}/train.sh {argument}", "python": "true", **dict(benchmark)}
    own["env"] = {"COUNT": str(home / "count"), **own.get("env", {})}
    Path(folder).mkdir(parents=True, exist_ok=True)
    keys["checks"] = {"ignore": ["compilation"]}  # the one figure here that a busy machine moves
    Path(folder, "suite.yaml").write_text(yaml.safe_dump({"name": "s", "benchmarks": [own], **keys}))


def launched():
    return len(Path("count").read_text())


def git(folder, *words):
    who = ["-c", "user.name=t", "-c", "user.email=t@example.com", "-c", "commit.gpgsign=false"]
    done = subprocess.run(["git", "-C", folder, *who, *words], check=True, capture_output=True, text=True)
    return done.stdout.strip()


def repository(folder, speeds):
    """A commit for each value of the file `speed`. Returns their ids."""
    Path(folder).mkdir(exist_ok=True)
    git(folder, "init", "-q", "-b", "main")
    for number, speed in enumerate(speeds):
        Path(folder, "speed").write_text(str(speed))
        git(folder, "add", "-A")
        git(folder, "commit", "-q", "--allow-empty", "-m", f"change {number}")
    return git(folder, "rev-list", "--reverse", "HEAD").split()
