"""Benchmark model training, read every step, and learn whether it got slower and why."""
