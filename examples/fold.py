"""A tiny stand-in for a structure predictor. It fits the coordinates of a chain to their known distances."""

import argparse
import math
import random
import time
from itertools import combinations

CHAINS, STEPS, NEIGHBOURS = 2, 20, 8


def noisy_chain(rng, length):
    """A helix, and a first guess at it."""
    true = [(2.3 * math.cos(1.7 * i), 2.3 * math.sin(1.7 * i), 1.5 * i) for i in range(length)]
    return true, [[x + rng.gauss(0, 2) for x in point] for point in true]


def refine(true, guess):
    """Move each near pair towards its true distance. Returns the share that was already within 0.5 of it."""
    pairs = [(i, j) for i, j in combinations(range(len(true)), 2) if j - i <= NEIGHBOURS]
    near = 0
    for i, j in pairs:
        distance = math.dist(guess[i], guess[j])
        error = distance - math.dist(true[i], true[j])
        near += abs(error) < 0.5
        for axis in range(3):
            pull = 0.1 * error * (guess[j][axis] - guess[i][axis]) / distance
            guess[i][axis] += pull
            guess[j][axis] -= pull
    return near / len(pairs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--crop", type=int, default=256)
    crop, rng = parser.parse_args().crop, random.Random(0)
    chains = [noisy_chain(rng, crop) for _ in range(CHAINS)]
    for step in range(STEPS):
        began = time.perf_counter()
        time.sleep(0.02)  # where a real trainer waits for its next batch
        waited = time.perf_counter() - began
        lddt = sum(refine(*chain) for chain in chains) / CHAINS
        seconds = time.perf_counter() - began
        print(
            f"step {step}: {seconds:.6f} s, {CHAINS} chains, lDDT {lddt:.4f}, waited {1000 * waited:.2f} ms"
        )


if __name__ == "__main__":
    main()
