"""A simulated trainer for `benchmarks/tuning.py`. It takes KEY=VALUE arguments, and `landscape=N` draws the model.

A step is the sum of a fixed cost, compute and communication, unless the data loader is slower. Memory is weights
plus activations. The landscape also draws the order of the values, the suite's own settings, the noise, whether
memory is logged, and the way in which one shortcut spoils the loss.
"""

import bisect
import itertools
import json
import math
import random
import sys
from functools import cache

STEPS = 40
SPOILERS = ("one switch", "one kernel", "two switches", "slightly", "late", "large batches")
_SWITCHES = ("fuse", "overlap", "bucket", "graphs", "shard", "fast_math", "pin")


class Model:
    def __init__(self, landscape):
        draw = random.Random(f"model {landscape}")
        self.space = {
            "micro_batch": draw.choice([range(1, 49), range(2, 97, 2), (64, 48, 32, 24, 16, 12, 8, 4, 2, 1)]),
            "recompute": draw.sample(["all", "blocks", "attention", "nothing"], 4),
            "kernel": draw.sample(["math", "tiled", "vendor"], 3),
            "tile": (32, 64, 128, 256, 512),
            "loaders": range(1, 9),
            **{name: draw.sample(["off", "on"], 2) for name in draw.sample(_SWITCHES, len(_SWITCHES))},
        }
        self.start = dict.fromkeys(_SWITCHES, "off") | {"pin": draw.choice(["off", "on"]), "kernel": "math"}
        self.start |= {"micro_batch": draw.choice([2, 4]), "recompute": draw.choice(["all", "blocks"])}
        self.start |= {"tile": draw.choice([64, 128]), "loaders": draw.choice([2, 4])}
        self.spoiler = SPOILERS[landscape % len(SPOILERS)]
        self.fixed, self.exchange = draw.uniform(0.2, 2), draw.uniform(0.5, 3)
        self.recomputed = {"all": 1.33, "blocks": draw.uniform(1.15, 1.28), "attention": 1.07, "nothing": 1}
        self.kept = {
            "all": 1,
            "blocks": draw.uniform(1.3, 2),
            "attention": draw.uniform(2.5, 4),
            "nothing": 7,
        }
        self.kernels = {"math": 1, "tiled": draw.uniform(0.7, 0.9), "vendor": draw.uniform(0.68, 0.95)}
        self.best_tile = {name: draw.uniform(5.5, 8.5) for name in self.kernels}
        self.fused, self.pinned = draw.uniform(0.94, 0.99), draw.uniform(0.97, 1.03)
        self.loading, self.weights, self.sample = (
            draw.uniform(1, 3.5),
            draw.uniform(20, 50),
            draw.uniform(0.6, 1.4),
        )
        self.clash = draw.choice(
            [{"graphs": "on", "recompute": "attention"}, {"kernel": "vendor", "tile": 512}]
        )
        self.noise, self.drift = draw.choice([0.002, 0.005, 0.01]), draw.choice([0, 0, 0.0003])
        self.loss_noise = draw.choice([0, 0.001, 0.004])
        self.logs_memory, self.is_flaky, self.names_its_oom = (
            draw.random() < share for share in (0.5, 0.3, 0.8)
        )

    def memory(self, s):
        activations = self.sample * self.kept[s["recompute"]] * (1.5 if s["kernel"] == "math" else 1)
        weights = self.weights * (0.5 if s["shard"] == "on" else 1) + (6 if s["graphs"] == "on" else 0)
        return weights + s["micro_batch"] * activations

    def seconds(self, s):
        compute = s["micro_batch"] * self.recomputed[s["recompute"]] * self.kernels[s["kernel"]]
        if s["kernel"] != "math":
            compute *= 1 + 0.03 * (math.log2(s["tile"]) - self.best_tile[s["kernel"]]) ** 2
        compute *= self.fused if s["fuse"] == "on" else 1
        compute *= 0.93 if s["fast_math"] == "on" else 1
        compute *= self.pinned if s["pin"] == "on" else 1
        exchange = self.exchange * (1.5 if s["shard"] == "on" else 1)
        exchange *= 0.3 if s["overlap"] == s["bucket"] == "on" else 1
        busy = self.fixed * (0.4 if s["graphs"] == "on" else 1) + compute + exchange
        return 0.05 * max(busy * (1 + 0.002 * s["loaders"]), s["micro_batch"] * self.loading / s["loaders"])

    def is_spoiled(self, s):
        fast = s["fast_math"] == "on"
        return {
            "one kernel": s["kernel"] == "vendor",
            "two switches": fast and s["fuse"] == "on",
            "large batches": fast and s["micro_batch"] > self.start["micro_batch"],
        }.get(self.spoiler, fast)


model_of = cache(Model)


def _typed(model, settings):
    return model.start | {
        key: int(value) if str(value).isdigit() else value for key, value in settings.items()
    }


def behaviour(landscape, settings):
    """`ok`, `oom`, `crash` or `wrong-loss`, and the true samples a second."""
    model = model_of(landscape)
    s = _typed(model, settings)
    if model.clash.items() <= s.items():
        return "crash", 0
    if model.memory(s) > 80:
        return "oom", 0
    return "wrong-loss" if model.is_spoiled(s) else "ok", s["micro_batch"] / model.seconds(s)


def best(landscape):
    """A larger batch is never slower here, so only the largest that fits is looked at, and the suite's own."""
    model = model_of(landscape)
    others = {key: values for key, values in model.space.items() if key != "micro_batch"}
    sizes, rates = sorted(model.space["micro_batch"]), []
    for values in itertools.product(*others.values()):
        s = dict(zip(others, values, strict=True))
        empty, one = (model.memory(s | {"micro_batch": size}) for size in (0, 1))
        fitting = sizes[: bisect.bisect(sizes, (80 - empty) / (one - empty))]
        for size in {*fitting[-1:], model.start["micro_batch"]}.intersection(fitting):
            s["micro_batch"] = size
            if not model.is_spoiled(s) and not model.clash.items() <= s.items():
                rates.append(size / model.seconds(s))
    return max(rates)


def main():
    settings = dict(word.split("=", 1) for word in sys.argv[1:])
    landscape, turn = int(settings.pop("landscape")), int(settings.pop("turn", 0))
    model = model_of(landscape)
    outcome, rate = behaviour(landscape, settings)
    s = _typed(model, settings)
    if outcome == "oom":
        sys.exit(
            "torch.OutOfMemoryError: CUDA out of memory." if model.names_its_oom else "RuntimeError: exit 137"
        )
    if outcome == "crash" or (model.is_flaky and random.random() < 0.03):
        sys.exit("RuntimeError: CUDA error: an illegal memory access was encountered")
    seconds = s["micro_batch"] / rate * random.gauss(1 + model.drift * turn, model.noise)
    for step in range(1, STEPS + 1):
        loss = 2 + 8 / (1 + step * math.sqrt(s["micro_batch"]) / 30)
        if outcome == "wrong-loss":
            loss *= {"slightly": 1.02, "late": 1 + 0.02 * max(step - 30, 0)}.get(
                model.spoiler, 1 - 0.002 * step
            )
        record = {"step": step, "seconds": 25 if step == 1 else seconds * random.gauss(1, 0.004)}
        record |= {"samples": s["micro_batch"], "loss": loss * random.gauss(1, model.loss_noise)}
        if model.logs_memory:
            record["memory_bytes"] = model.memory(s) * 2**30
        print("stepwatch:", json.dumps(record))


if __name__ == "__main__":
    main()
