"""The event reader against the `tensorboard` package's own writer and reader."""

import io
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from tensorboard.backend.event_processing.event_file_loader import EventFileLoader
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.scalar.summary_v2 import scalar_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_ndarray, make_tensor_proto

from stepwatch.flows.read.analyze import analyze
from stepwatch.readers.tensorboard.events import read_events
from tests.reading.logs import TIMES, codes, write

ENCODINGS = {
    "simple": lambda tag, x: {"value": [{"tag": tag, "simple_value": x}]},
    "tensor": scalar_pb,
    "double": lambda tag, x: {"value": [{"tag": tag, "tensor": make_tensor_proto(np.float64(x))}]},
    "content": lambda tag, x: {
        "value": [{"tag": tag, "tensor": {"dtype": 1, "tensor_content": np.float32(x).tobytes()}}]
    },
    "whole": lambda tag, x: {"value": [{"tag": tag, "tensor": make_tensor_proto(np.int64(np.sign(x)))}]},
    "two": lambda tag, x: {"value": [{"tag": tag, "simple_value": x}, {"tag": "other", "simple_value": 1}]},
}


def packed(summaries):
    file = io.BytesIO()
    writer = RecordWriter(file)
    for number, (step, summary) in enumerate(summaries):
        writer.write(Event(wall_time=1.7e9 + number, step=step, summary=summary).SerializeToString())
    return file.getvalue()


def training(first=0, **texts):
    scalars = [
        (first + n, ENCODINGS["simple"](tag, value))
        for n, time in enumerate(TIMES)
        for tag, value in (("perf/step_time_seconds", time), ("learning/loss", 9), ("learning/grad_norm", 1))
    ]
    return packed([*((0, text_pb(f"{key}/text_summary", value)) for key, value in texts.items()), *scalars])


def as_tensorboard_reads(path):
    scalars, texts = {}, {}
    for event in EventFileLoader(str(path)).Load():
        for value in event.summary.value:
            content = make_ndarray(value.tensor) if value.tensor.dtype else np.empty(0)
            if content.size == 1 and content.dtype == object:
                texts[value.tag.removesuffix("/text_summary")] = content.item().decode()
            elif content.size == 1 and not value.tag.startswith("_hparams_"):
                scalars.setdefault(value.tag, []).append((event.step, event.wall_time, float(content.item())))
    return scalars, texts


def as_we_read(data, size=1 << 20):
    events = read_events("f", (data[at : at + size] for at in range(0, len(data), size)))
    return {
        tag: list(zip(s.step, s.time, s.value, strict=True)) for tag, s in events.scalars.items()
    }, events.texts


POINTS = st.tuples(
    st.integers(0, 2**40), st.sampled_from(list(ENCODINGS)), st.sampled_from(["a", "b/é", "c" * 200]),
    st.floats(width=32, allow_nan=False),
)  # fmt: skip


@given(st.lists(POINTS, max_size=30), st.integers(1, 500))
def test_any_scalars_read_as_tensorboard_reads_them(points, block):
    data = packed([(step, ENCODINGS[encoding](tag, x)) for step, encoding, tag, x in points])
    assert as_we_read(data, block) == as_tensorboard_reads(write("events.out.tfevents.1", data))


def test_real_files_read_as_tensorboard_reads_them(shared):
    files = [*shared.glob("corpus/public/**/*tfevents*"), *shared.glob("corpus/captured/*[a2]/*/*tfevents*")]
    assert files
    for file in files:
        np.testing.assert_equal(as_we_read(file.read_bytes()), as_tensorboard_reads(file))


@given(st.data())
def test_one_damaged_byte_loses_one_record(data):
    file = bytearray(training())
    file[data.draw(st.integers(0, len(file) - 1))] ^= data.draw(st.integers(1, 255))
    events = read_events("f", [bytes(file)])
    assert sum(len(each.step) for each in events.scalars.values()) == 3 * len(TIMES) - 1
    assert [note.code for note in events.notes] == ["bad-checksum"]


def test_a_cut_file_keeps_its_whole_records():
    (run,) = analyze([write("events.out.tfevents.1", training()[:-9])])
    assert (run.summary.count, codes(run)) == (20, ["truncated"])


def test_texts_are_facts():
    texts = {
        "model_name": "llama2-7b", "global_batch_size_to_train_on": "64", "per_device_batch_size": "4.0",
        "dtype": "bfloat16", "quantization": "", "num_model_parameters": "7000", "num_slices": "2",
        "ici_fsdp_parallelism": "-1", "ici_tensor_parallelism": "2", "dcn_data_parallelism": "-1",
        "libtpu_init_args": "--xla_tpu_x=false",
    }  # fmt: skip
    (run,) = analyze([write("renamed.bin", training(**texts))])
    assert run.facts["mesh"] == {"fsdp": 4, "tensor": 2, "data": 2}
    assert [run.facts[key] for key in ("devices", "precision", "parameters")] == [16, "bf16", 7000]
    assert run.suspects["xla.xla_tpu_x"] == "false"


def test_several_files_are_one_run():
    write("llama/tensorboard/events.out.tfevents.1.a", training())
    write("llama/tensorboard/events.out.tfevents.2.b", training(first=15))
    (run,) = analyze([str(Path("llama"))])
    assert (run.name, run.summary.count, run.summary.warmup) == ("llama", 35, (0, 1, 15, 16))


def test_tag_patterns_and_exclusion_wins(cli):
    file = write("events.out.tfevents.1", training())
    options = ("--include-tag", "perf/", "--include-tag", "learning/g", "--exclude-tag", ".*norm")
    (run,) = cli.json("analyze", file, "--per-step", *options)["runs"]
    assert set(run["per_step"]["columns"]) == {"time"}
    assert "no training step" in cli("analyze", file, "--include-tag", "loss", status=2).stderr
