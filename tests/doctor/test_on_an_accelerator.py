"""What the demo and the probe do differently on a GPU. There is none here, so one is modelled."""

from types import SimpleNamespace

import pytest

from stepwatch.flows import demo
from stepwatch.trainers.builtin import speeds, train


class QueuedDevice:
    """Work is queued at once and done in turn. Waiting for it costs a fixed time on top."""

    def __init__(self, work_seconds, overhead_seconds):
        self.work_seconds, self.overhead_seconds = work_seconds, overhead_seconds
        self.now = self.busy_until = 0.0

    def start(self, operand):
        self.busy_until = max(self.busy_until, self.now) + self.work_seconds
        return self

    def block_until_ready(self):
        self.now = self.busy_until + self.overhead_seconds


@pytest.mark.parametrize(("true", "once_reported"), [(790, 610), (3.0, 2.3)])
def test_the_probe_leaves_out_the_cost_of_waiting(monkeypatch, true, once_reported):
    """An H100 timed call by call showed these TFLOP/s and TB/s."""
    device = QueuedDevice(1 / true, overhead_seconds=1 / once_reported - 1 / true)
    monkeypatch.setattr(speeds, "time", SimpleNamespace(perf_counter=lambda: device.now))
    assert 1 / speeds.best_seconds(device.start, None) == pytest.approx(true, rel=0.02)


def test_the_demo_gives_a_gpu_milliseconds_of_work(monkeypatch):
    def seconds_at_an_h100s_peak(backend):
        settings = demo.sized_for(demo.demo_case(), backend).benchmark.settings
        parsed = train.parse([f"{key}={value}" for key, value in settings.items()])
        return parsed.per_device_batch_size * parsed.sequence_length * train.flops_per_token(parsed) / 989e12

    assert seconds_at_an_h100s_peak("gpu") > 0.002
    assert seconds_at_an_h100s_peak("cpu") < 1e-6
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    assert demo.jax_backend() == "cpu"
