"""How often the search names the right one of 16 points, and what it costs, on simulated runs."""

from collections import Counter
from statistics import median

import numpy as np

from stepwatch.analysis.stats.search import NoisySearch
from stepwatch.flows.experiments.questions import Budget
from stepwatch.model.policy import Policy

SEARCHES, POINTS, NOISE = 1000, 16, 0.01


def search(change: float, seed: int) -> tuple[str, int]:
    rng, first, runs = np.random.default_rng(seed), 1 + seed % (POINTS - 1), []

    def figure(point: int) -> float:
        runs.append(point)
        return float((1 + change * (point >= first)) * np.exp(rng.normal(0, NOISE)))

    found = NoisySearch(
        points=list(range(POINTS)),
        measure=lambda allocations: [list(map(figure, points)) for points in allocations],
        min_change=Policy.min_change,
        max_pairs=Budget().most_pairs,
    )
    if found.run() != "found":
        return "none", len(runs)
    return "right" if change and found.high == first else "wrong", len(runs)


def main() -> None:
    print("| Change | Right | Wrong | None named | Runs, median |\n|---|---|---|---|---|")
    for change in (0.1, 0.05, 0.02, 0.01, 0):
        results, runs = zip(*(search(change, seed) for seed in range(SEARCHES)), strict=True)
        counts = Counter(results)
        shares = " | ".join(f"{counts[key] / SEARCHES:.1%}" for key in ("right", "wrong", "none"))
        print(f"| {change:.0%} | {shares} | {median(runs):.0f} |")


if __name__ == "__main__":
    main()
