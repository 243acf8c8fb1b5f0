"""How fast logs and event files are read, beside the usual ways, as whole processes in one run.

python benchmarks/reading.py [--scale 5] [--only REGEX] [--busy] [--other PROGRAM]
"""

import argparse
import json
import os
import random
import re
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import google_crc32c

PER_LINE = r"""
import re, sys, numpy
times = []
for line in open(sys.argv[1]):
    match = re.search(r"completed step: \d+, seconds: ([\d.]+)", line)
    if match:
        times.append(float(match.group(1)))
print(numpy.median(times))
"""
ACCUMULATOR = """
import sys, numpy
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1], size_guidance={"scalars": 0}).Reload()
print(numpy.median([each.value for each in events.Scalars("perf/step_time_seconds")]))
"""
ONE_CORE = """
import os, sys
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
os.execv(sys.argv[1], sys.argv[1:])
"""
NOISE = (
    "I0813 17:24:{s:02}.{n:06} 8433 compiler.cc:{line}] fusion.{n} = bf16[8,{line},4096], calls=%fused_{n}\n",
    "node{s}:{line}:{n} [3] NCCL INFO Channel 0{s}/0 : 3[3] -> 4[4] via P2P/IPC comm 0x{n:x} nRanks 64 timeout 600\n",
    "E0813 17:24:{s:02}.{n:06} 292 resolver.cc:{line}] lookup error: TTL not found in response, not caching it\n",
)
TAGS = (
    "perf/step_time_seconds",
    "learning/loss",
    "learning/grad_norm",
    "perf/per_device_tflops",
    "learning/lr",
)
STEPWATCH = str(Path(sys.executable).with_name("stepwatch"))


def step_line(rng, step, rank):
    seconds = rng.gauss(1, 0.003)
    return (
        f"{rank:2}: I0813 17:24:26.422194 139997125380992 metric_logger.py:226] completed step: {step}, "
        f"seconds: {seconds:.3f}, TFLOP/s/device: {322 / seconds:.3f}, Tokens/s/device: {8192 / seconds:.3f}, "
        "total_weights: 524288, loss: 9.978\n"
    )


def write_log(path, size, ranks, noise_lines):
    rng = random.Random(0)
    noise = [
        rng.choice(NOISE).format(s=rng.randrange(60), n=rng.randrange(10**6), line=rng.randrange(999))
        for _ in range(5000)
    ]
    with path.open("w") as file:
        for step in range(10**9):
            file.writelines(rng.sample(noise, noise_lines))
            file.writelines(step_line(rng, step, rank) for rank in range(ranks))
            if file.tell() >= size:
                return


def write_ranks(folder, ranks, steps):
    """Each rank prints its settings, and then every step."""
    folder.mkdir()
    rng = random.Random(0)
    settings = [f"Config param setting_number_{n}: value {n}\n" for n in range(500)]
    for rank in range(ranks):
        lines = (step_line(rng, step, rank).partition(": ")[2] for step in range(steps))
        (folder / f"rank{rank}.log").write_text("".join([*settings, *lines]))


def write_events(path, count):
    def checksum(data):
        crc = google_crc32c.value(data)
        return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)

    from tensorboard.compat.proto.event_pb2 import Event

    rng = random.Random(0)
    with path.open("wb") as file:
        for number in range(count):
            step, tag = divmod(number, len(TAGS))
            summary = {"value": [{"tag": TAGS[tag], "simple_value": rng.gauss(1, 0.003)}]}
            record = Event(wall_time=1.7e9 + step, step=step, summary=summary).SerializeToString()
            length = struct.pack("<Q", len(record))
            file.write(length + checksum(length) + record + checksum(record))


def measure(argv):
    """Seconds, processor seconds, peak megabytes and output of a process that has its bytecode cached."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    # A child's peak memory starts at its parent's, so a small process starts it and reports on it.
    timer = (
        "import os, sys, time; t = time.perf_counter(); pid = os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]); "
        "_, status, used = os.wait4(pid, 0); "
        "print(time.perf_counter() - t, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024); sys.exit(status)"
    )
    done = subprocess.run(
        [sys.executable, "-c", timer, *map(str, argv)], env=env, capture_output=True, check=True
    )
    *output, figures = done.stdout.decode().splitlines()
    return *map(float, figures.split()), "\n".join(output)


def in_turn(ours, theirs, rounds):
    """The best of several alternating rounds: other load on the machine only ever adds time."""
    pairs = [(measure(ours), measure(theirs)) for _ in range(rounds)]
    return [min(side) for side in zip(*pairs, strict=True)]


def at_once(ours, theirs, rounds):
    """Mean processor times while both run again and again on one core, so that other load slows them alike."""
    sides = [[], []]

    def repeat(argv, results):
        while min(map(len, sides)) < rounds:
            results.append(measure([sys.executable, "-c", ONE_CORE, *argv]))

    with ThreadPoolExecutor() as pool:
        list(pool.map(repeat, (ours, theirs), sides))
    return [(sum(each[1] for each in side) / len(side), *side[0][1:]) for side in sides]


def side_by_side(title, ours, theirs, rounds, compare):
    (seconds, _, megabytes, output), (other, _, _, answer) = compare(ours, theirs, rounds)
    if "--json" in ours and answer:
        median = json.loads(output)["runs"][0]["step_time"]["median"]
        expected = json.loads(answer)["runs"][0]["step_time"]["median"] if answer[0] == "{" else float(answer)
        assert abs(median / expected - 1) < 0.002, (median, expected)
    print(
        f"{title:28} {seconds:7.3f} s {megabytes:5.0f} MB   other {other:7.3f} s   ratio {other / seconds:6.2f}"
    )


def tasks(folder, scale, other):
    """Each task's title, how to make its input, both commands and the number of rounds."""
    log, events, ranks = folder / "input", folder / "events.out.tfevents.1", folder / "ranks"
    python, size = [sys.executable, "-c"], 200e6 * scale
    script = [*python, PER_LINE, log]
    steps = "".join(step_line(random.Random(n), n, 0) for n in range(999))

    def analyze(path, program=STEPWATCH):
        return [program, "analyze", path, "--json"]

    yield "--help / empty Python", lambda: None, [STEPWATCH, "--help"], [*python, "pass"], 30
    small = analyze(log)[:-1]
    yield "small log / import numpy", lambda: write_log(log, 5000, 1, 0), small, [*python, "import numpy"], 30
    yield "dense log / re.search", lambda: write_log(log, size, 64, 0), analyze(log), script, 3
    yield "noisy log / re.search", lambda: write_log(log, size, 1, 500), analyze(log), script, 3
    yield (
        "100 MB line / re.search",
        lambda: log.write_text(f"{'x' * 10**8}\n{steps}"),
        analyze(log),
        script,
        9,
    )
    beside = analyze(ranks, other) if other else [*python, ONE_CORE, *analyze(ranks)]
    title = f"1,024 ranks / {'--other' if other else 'one core'}"
    yield title, lambda: write_ranks(ranks, 1024, 1000), analyze(ranks), beside, 1
    count, accumulator = int(500_000 * scale), [*python, ACCUMULATOR, events]
    yield "events / EventAccumulator", lambda: write_events(events, count), analyze(events), accumulator, 3


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="times 200 MB and 500,000 events")
    parser.add_argument("--only", metavar="REGEX", default="", help="the tasks whose titles match")
    parser.add_argument("--busy", action="store_true", help=at_once.__doc__)
    parser.add_argument(
        "--other", metavar="PROGRAM", help="another stepwatch, to read the folder of ranks too"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for title, write, ours, theirs, rounds in tasks(Path(folder), options.scale, options.other):
            if re.search(options.only, title):
                write()
                side_by_side(title, ours, theirs, rounds, at_once if options.busy else in_turn)


if __name__ == "__main__":
    main()
