"""A stand-in for a trainer. It waits for no GPU, and prints the step times that one might give."""

import configparser
import json
import os
import random
from pathlib import Path

COMPILE_SECONDS, STEP_SECONDS, LOG_SECONDS, CHECKPOINT_SECONDS = 40.0, 0.8, 0.2, 5.0


def main():
    parser = configparser.ConfigParser()
    parser.read("train.ini")
    config = parser["train"]
    # The noise is seeded by the number of runs so far, so that you see the tutorial's figures.
    noise = random.Random(len(list(Path(os.environ["STEPWATCH_RUN_DIR"]).parent.iterdir())))
    pace = noise.gauss(1, 0.003)
    print("stepwatch:", json.dumps({"facts": {"devices": 1}}))
    for step in range(config.getint("steps")):
        seconds = STEP_SECONDS * pace * noise.gauss(1, 0.002)
        if step == 0:
            seconds += COMPILE_SECONDS
        if step % config.getint("log_every") == 0:
            seconds += LOG_SECONDS  # the GPU waits while the metrics are copied to the host
        if (step + 1) % config.getint("checkpoint_every") == 0:
            seconds += CHECKPOINT_SECONDS
        line = {"step": step, "seconds": round(seconds, 5), "tokens": 8192, "loss": round(9 * 0.98**step, 4)}
        print("stepwatch:", json.dumps(line))


if __name__ == "__main__":
    main()
