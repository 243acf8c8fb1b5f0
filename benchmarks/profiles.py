"""Time and memory of `profile show` on a 1 GB trace, beside `json.load`, as whole processes in one run.

python -m benchmarks.profiles
"""

import json
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.reading import STEPWATCH, in_turn, side_by_side

NAMES = (
    "Cijk_Ailk_Bljk_BBS_BH_MT256x128x{}_MI16x16x1",
    "ncclDevKernel_Generic_{}",
    "void elementwise_kernel<{}, 4>",
)


def write_trace(path, size, share_of_kernels):
    """A PyTorch trace. In real ones, between a twentieth and a quarter of the events are kernels."""
    rng, clock = random.Random(0), 1.7e12
    with path.open("w") as file:
        file.write('{"schemaVersion": 1, "traceEvents": [\n')
        for number in range(10**9):
            clock += rng.uniform(1, 30)
            event = {
                "ph": "X",
                "cat": "cpu_op",
                "name": "aten::add",
                "pid": 9,
                "tid": 9,
                "ts": round(clock, 3),
            }
            event |= {
                "dur": round(rng.uniform(1, 30), 3),
                "args": {"External id": number, "grid": [512, 1, 1]},
            }
            if rng.random() < share_of_kernels:
                name = rng.choice(NAMES).format(rng.randrange(50))
                event |= {"cat": "kernel", "name": name, "pid": 0, "tid": rng.randrange(4)}
            file.write(json.dumps(event) + ",\n")
            if not number % 1000 and file.tell() > size:
                break
        file.write('{}], "traceName": "t"}')


def main():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        load = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", file]
        for title, share in (("a quarter kernels", 0.25), ("all kernels", 1)):
            write_trace(file, 1e9, share)
            side_by_side(f"{title} / json.load", [STEPWATCH, "profile", "show", file], load, 1, in_turn)


if __name__ == "__main__":
    main()
