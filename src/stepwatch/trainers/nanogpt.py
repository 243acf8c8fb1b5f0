"""nanoGPT and its relatives: modded-nanogpt, llm.c and nanochat."""

import numpy as np

from stepwatch.model.run import Facts
from stepwatch.readers.dialect import NUMBER, Dialect, Rows, clue, sample
from stepwatch.trainers.common import CLOSING_WORDS

_LOSS = rf"(?P<loss>{NUMBER})"


def _tokens(rows: Rows, facts: Facts) -> Rows:
    """The header's count outranks the line's rate, which in some versions covers one micro-batch."""
    if "tokens_per_step" not in facts:
        return {}
    return {"tokens": np.full(len(rows["step"]), float(facts["tokens_per_step"]))}


def _from_running_total(rows: Rows, facts: Facts) -> Rows:
    """The clock is set back to zero after warm-up."""
    spent = np.diff(rows["_spent"], prepend=0)
    seconds = np.where(spent < 0, rows["_spent"], spent) / np.diff(rows["step"], prepend=0)
    seconds[0] = seconds[0] if rows["step"][0] == 1 else np.nan
    return {"seconds": seconds / 1000}


NANOGPT = Dialect(
    name="nanogpt",
    origin=0,
    averaged=False,
    lines=(
        sample(": loss ", rf"iter (?P<step>\d+): loss {_LOSS}, time (?P<seconds>[\d.]+)ms", seconds=1e-3),
        sample(
            "| dt: ",
            rf"step +(?P<step>\d+)(?:/(?P<total>\d+))?[^|]*\| loss: {_LOSS} .*?\| dt: (?P<seconds>[\d.]+)ms"
            r"(?: \| tok/sec: (?P<tokens_rate>[\d,.]+))?",
            seconds=1e-3,
        ),
        clue("fact", "tokens per iteration", r"will be: (?P<tokens_per_step>[\d,]+)"),
        clue("fact", "Total batch size ", r"Total batch size (?P<tokens_per_step>[\d,]+) => gradient accum"),
        clue("fact", "total desired batch", r"total desired batch size: (?P<tokens_per_step>\d+)"),
        clue("banner", "tokens per iteration", "will be: "),
        clue("fact", "max_iters = ", r"max_iters = (?P<steps>\d+)"),
        clue("fact", "block_size = ", r"block_size = (?P<sequence_length>\d+)"),
        clue("evaluation", ", val loss "),
        clue("resume", "Resuming training from"),
        *CLOSING_WORDS,
    ),
    derive=_tokens,
)

MODDED = Dialect(
    name="modded-nanogpt",
    lines=(
        sample(
            "train_time:",
            rf"step:(?P<step>\d+)/(?P<total>\d+) (?:train_loss:{_LOSS} )?train_time:(?P<_spent>\d+)ms",
        ),
        clue("evaluation", " val_loss:"),
        *CLOSING_WORDS,
    ),
    derive=_from_running_total,
)

LLM_C = Dialect(
    name="llm.c",
    origin=None,
    averaged=False,
    lines=(
        sample(" trl:", rf"\bs:(?P<step>\d+) trl:{_LOSS}"),
        sample(
            " tok/s",
            rf"step +(?P<step>\d+)/(?P<total>\d+)(?: \||:) (?:train )?loss {_LOSS}.*?[ (](?P<seconds>[\d.]+) ms"
            r".*?(?P<tokens_rate>[\d.]+) tok/s",
            seconds=1e-3,
        ),
    ),
)
