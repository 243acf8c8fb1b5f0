"""Time and memory of `profile show` beside the usual way of doing the job, as whole processes in one run.

python -m benchmarks.profiles                     # a 1 GB trace, beside `json.load`
python -m benchmarks.profiles --hta PYTHON TRACE  # copies of one rank's trace, beside HolisticTraceAnalysis
"""

import argparse
import gzip
import json
import random
import re
import sys
import tempfile
from pathlib import Path

from benchmarks.reading import STEPWATCH, in_turn, measure, side_by_side

NAMES = (
    "Cijk_Ailk_Bljk_BBS_BH_MT256x128x{}_MI16x16x1",
    "ncclDevKernel_Generic_{}",
    "void elementwise_kernel<{}, 4>",
)
HTA = """
import sys
from hta.trace_analysis import TraceAnalysis
traces = TraceAnalysis(trace_dir=sys.argv[1], include_last_profiler_step=True)
traces.get_temporal_breakdown(visualize=False)
traces.get_gpu_kernel_breakdown(visualize=False)
traces.get_potential_stragglers()
"""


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


def beside_hta(python, trace):
    """By processor time, since HolisticTraceAnalysis reads with several processes."""
    text = gzip.decompress(trace.read_bytes()) if trace.suffix == ".gz" else trace.read_bytes()
    for ranks in (2, 8, 64):
        with tempfile.TemporaryDirectory() as folder:
            for rank in range(ranks):
                own = re.sub(rb'"rank": ?\d+', b'"rank": %d' % rank, text, count=1)
                Path(folder, f"rank{rank}.json").write_bytes(own)
            _, seconds, megabytes, _ = min(measure([STEPWATCH, "profile", "show", folder]) for _ in range(2))
            line = f"{ranks:2} ranks of {len(text) / 1e6:.0f} MB  {seconds:6.2f} s {megabytes:5.0f} MB"
            if ranks <= 8:
                _, other, its_megabytes, _ = min(measure([python, "-c", HTA, folder]) for _ in range(2))
                line += f"   other {other:6.2f} s {its_megabytes:5.0f} MB   ratio {other / seconds:.1f}"
            print(line)


def beside_json():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        load = [sys.executable, "-c", "import json, sys; json.load(open(sys.argv[1]))", file]
        for title, share in (("a quarter kernels", 0.25), ("all kernels", 1)):
            write_trace(file, 1e9, share)
            side_by_side(f"{title} / json.load", [STEPWATCH, "profile", "show", file], load, 1, in_turn)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--hta", nargs=2, metavar=("PYTHON", "TRACE"), type=Path)
    if hta := parser.parse_args().hta:
        beside_hta(*hta)
    else:
        beside_json()


if __name__ == "__main__":
    main()
