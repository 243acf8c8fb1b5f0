"""Prints stepwatch's line for each optimiser step of a PyTorch program, on every rank.

Python imports this file at start-up because it is on PYTHONPATH. It stands alone, runs on Python 3.8 and PyTorch 2.1,
and does nothing until `torch` is imported. It never waits for a device. At its first error it says so and stops.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib.util
import json
import os
import sys
import threading
import time
from collections import Counter, deque
from typing import Any, Callable  # noqa: UP035

PROFILE_VARIABLE = "STEPWATCH_TORCH_PROFILE_DIR"
PROFILED = range(4, 11)
"""The profiler warms up in the first of these steps, records the next five, and writes its file in the last."""
MEMORY_EVERY = 10
"""Steps between two readings of the peak, after the first so many. Asking CUDA's allocator is the dearest part."""
MOST_ROUNDS = 8
"""A batch that is stepped on more often is being reused, as by a benchmark, and each round is a step."""
UNKNOWN = float("nan")
clock = time.perf_counter


def say(record: dict[str, Any]) -> None:
    """In one write, so that ranks do not mix their lines; on standard error, which no program parses."""
    os.write(2, f"stepwatch: {json.dumps(record)}\n".encode())


def sizes_of(batcher: Any) -> tuple[float, float]:
    """The samples in a batch and in an epoch. Not every loader makes batches, or has a length."""
    size = getattr(batcher, "batch_size", None) or UNKNOWN
    try:
        return size, len(batcher.sampler) if size > 1 else UNKNOWN
    except (AttributeError, TypeError, NotImplementedError):
        return size, UNKNOWN


class Batches:
    """What the DataLoaders gave since the last step, by dataset."""

    def __init__(self) -> None:
        self.waited: dict[int, float] = {}
        self.samples: dict[int, float] = {}
        self.before: set[int] = set()
        self.last = 0
        self.nothing: dict[str, Any] = {}
        """The figures of a step that fetched no batch: zero for those that are known."""

    def add(self, dataset: object, seconds: float, samples: float) -> None:
        key = self.last = id(dataset)
        self.waited[key] = self.waited.get(key, 0) + seconds
        self.samples[key] = self.samples.get(key, 0) + samples

    def take(self) -> dict[str, Any]:
        """Training reads the same datasets step after step. Any other that it reads is an evaluation."""
        waited, samples, self.waited, self.samples = self.waited, self.samples, {}, {}
        if not waited:
            return self.nothing
        read = {key for key, count in samples.items() if count}  # not those that only began or ended
        training = read & self.before or {self.last}
        figures: dict[str, Any] = {"data_wait": round(sum(waited[key] for key in training), 6)}
        if (count := sum(samples[key] for key in training)) >= 0:  # not UNKNOWN
            figures["samples"] = count
        self.nothing = dict.fromkeys(figures, 0)
        if self.before and read - training:
            figures["evaluated"] = True
        self.before = set(waited)
        return figures


class Rounds:
    """Tells which rounds of the optimisers are one step: those on one batch, if the batch before had as many."""

    def __init__(self) -> None:
        self.fetched: Counter[int] = Counter()
        """Batches by dataset, since the last round."""
        self.batches = self.rounds = 0
        """How many batches came last, and the rounds that they have had."""
        self.usual = 1

    def ends_a_step(self) -> bool:
        if not self.fetched:
            self.rounds += 1
            return self.rounds > self.usual
        self.usual = self.rounds if 0 < self.batches < self.rounds <= MOST_ROUNDS else 1
        self.batches, self.rounds = min(self.fetched.values()), 1
        self.fetched.clear()
        return True


class HostMoment:
    """Stands in for a CUDA event where the CPU trains."""

    def __init__(self) -> None:
        self.time = clock()

    def query(self) -> bool:
        return True

    def elapsed_time(self, later: HostMoment) -> float:
        return 1000 * (later.time - self.time)


class Meter:
    """Of one process."""

    def __init__(self, torch: Any) -> None:
        self.torch, self.working = torch, True
        self.step, self.began = 0, clock()
        self.thread = threading.main_thread().ident
        self.entered: set[int] = set()
        self.stepped: set[int] = set()
        self.batches, self.fetching = Batches(), threading.local()
        self.rounds = Rounds()
        self.batcher: object = None
        self.batching = UNKNOWN, UNKNOWN, UNKNOWN
        self.identity: dict[str, int] = {}
        self.peer_waits: list[tuple[Any, Any]] = []
        self.unsaid: deque[tuple[dict[str, Any], list[tuple[Any, Any]]]] = deque()
        self.profiler: Any = None
        self.profile_folder = os.environ.get(PROFILE_VARIABLE)

    def safely(self, action: Callable[..., None], *arguments: Any) -> None:
        if not self.working:
            return
        try:
            action(*arguments)
        except Exception as error:  # noqa: BLE001 - whatever it is, it must not reach the training
            self.working = False
            with contextlib.suppress(Exception):
                os.write(2, f"stepwatch's hook has stopped, and training goes on: {error!r}\n".encode())
                self.stop_profiler()

    def hook(self, action: Callable[..., None]) -> Any:
        """A function for PyTorch to call. Keeping it from torch.compile is slow, so that is done only under it."""
        uncompiled = self.torch._disable_dynamo(lambda *arguments: self.safely(action, *arguments))
        is_compiling = getattr(self.torch.compiler, "is_compiling", lambda: True)
        return lambda *arguments: (
            uncompiled(*arguments) if is_compiling() else self.safely(action, *arguments)
        )

    def install(self) -> None:
        optimizers, loaders = sys.modules["torch.optim.optimizer"], sys.modules["torch.utils.data.dataloader"]
        optimizers.register_optimizer_step_pre_hook(self.hook(self.before_step))
        optimizers.register_optimizer_step_post_hook(self.hook(self.after_step))
        iterator = loaders._BaseDataLoaderIter
        iterator.__next__ = self.timed(iterator.__next__, self.fetched)
        loaders.DataLoader.__iter__ = self.timed(loaders.DataLoader.__iter__, self.started)
        atexit.register(self.safely, self.finish)

    def timed(self, method: Callable[[Any], Any], report: Callable[[Any, float], None]) -> Any:
        @functools.wraps(method)
        def wrapper(owner: Any) -> Any:
            if getattr(self.fetching, "now", False):  # a dataset that reads from another loader
                return method(owner)
            self.fetching.now, began = True, clock()
            try:
                result = method(owner)
            except StopIteration:  # a trainer that fetches ahead reads nothing else in an epoch's last step
                self.safely(lambda: self.batches.add(owner._dataset, 0, 0))
                raise
            finally:
                self.fetching.now = False
            # Nobody need be waiting for a thread that only prefetches.
            self.safely(report, owner, clock() - began if threading.get_ident() == self.thread else 0.0)
            return result

        return wrapper

    def started(self, loader: Any, seconds: float) -> None:
        self.batches.add(loader.dataset, seconds, 0)

    def fetched(self, iterator: Any, seconds: float) -> None:
        if threading.get_ident() == self.thread:
            self.rounds.fetched[id(iterator._dataset)] += 1
        batcher = iterator._index_sampler
        if batcher is not self.batcher:
            self.batcher, self.batching = batcher, (*sizes_of(batcher), self.replicas_of(batcher))
        size, total, replicas = self.batching
        left = total - size * (iterator._num_yielded - 1)
        self.batches.add(iterator._dataset, seconds, replicas * (left if 0 < left < size else size))

    def replicas_of(self, batcher: Any) -> float:
        """How many ranks each take a batch of their own. Unknown where the model may be split among some."""
        if getattr(batcher, "split_batches", False):  # Accelerate's, whose size is that of all ranks
            return 1
        sampler = getattr(batcher, "sampler", None)
        if replicas := getattr(sampler, "num_replicas", None) or getattr(batcher, "num_processes", None):
            return int(replicas)
        return self.world() if self.world() == 1 or self.torch.distributed.get_pg_count() == 1 else UNKNOWN

    def world(self) -> int:
        distributed = self.torch.distributed
        return (
            distributed.get_world_size() if distributed.is_available() and distributed.is_initialized() else 1
        )

    def before_step(self, optimizer: Any, *_: object) -> None:
        self.entered.add(id(optimizer))

    def after_step(self, optimizer: Any, *_: object) -> None:
        """Of several optimisers, a round ends when one of them comes round again."""
        key = id(optimizer)
        if key not in self.entered:  # its `step` called that of its base class, which has been counted
            return
        self.entered.remove(key)
        if not self.step:
            self.introduce(optimizer)
        if not self.step or key in self.stepped:
            self.stepped.clear()
            if self.rounds.ends_a_step():
                self.end_step()
        self.stepped.add(key)

    def introduce(self, optimizer: Any) -> None:
        import socket

        torch, on_gpu = self.torch, self.torch.cuda.is_initialized()
        self.thread = threading.get_ident()
        facts: dict[str, Any] = {"memory_basis": "allocated tensors" if on_gpu else "resident process"}
        versions = {"torch": torch.__version__, "cuda": torch.version.cuda, "rocm": torch.version.hip}
        parameters = [each for group in optimizer.param_groups for each in group["params"]]
        if on_gpu and parameters and parameters[-1].is_cuda:
            facts["accelerator"] = torch.cuda.get_device_name(parameters[-1].device)
        if self.world() > 1:
            facts["devices"] = self.world()
            self.identity = {"rank": torch.distributed.get_rank()}
            for parameter in [each for each in parameters if each.requires_grad and each.is_leaf][-1:]:
                parameter.register_post_accumulate_grad_hook(self.hook(self.in_backward))
        suspects = {name: str(version) for name, version in versions.items() if version}
        say({**self.identity, "host": socket.gethostname(), "facts": facts, "suspects": suspects})

    def in_backward(self, parameter: Any) -> None:
        """DistributedDataParallel waits for its peers in a callback at the end of the pass. Ours go around it."""
        queue = self.torch.autograd.Variable._execution_engine.queue_callback
        device = parameter.device

        def own_work_is_done() -> None:
            since = self.moment(device)
            queue(lambda: self.safely(lambda: self.peer_waits.append((since, self.moment(device)))))

        if device.type == "cpu" or (
            device.type == "cuda" and not self.torch.cuda.is_current_stream_capturing()
        ):
            queue(lambda: self.safely(own_work_is_done))

    def moment(self, device: Any) -> Any:
        if device.type == "cpu":
            return HostMoment()
        event = self.torch.cuda.Event(enable_timing=True)
        event.record(self.torch.cuda.current_stream(device))
        return event

    def end_step(self) -> None:
        now = clock()
        record = {
            "step": self.step,
            **self.identity,
            "seconds": round(now - self.began, 6),
            **self.batches.take(),
        }
        if self.step < MEMORY_EVERY or not self.step % MEMORY_EVERY:
            record["memory_bytes"] = self.peak_memory()
        if self.profile_folder and self.step in PROFILED:
            record["profiled"] = True
        self.unsaid.append((record, self.peer_waits))
        self.step, self.began, self.peer_waits = self.step + 1, now, []
        self.say_finished()
        if self.profile_folder:
            self.advance_profiler(self.profile_folder)

    def peak_memory(self) -> int:
        import resource

        if self.torch.cuda.is_initialized():
            return int(self.torch.cuda.max_memory_allocated())
        return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

    def say_finished(self) -> None:
        """A line is held back until the device has got through its step."""
        if self.torch.cuda.is_initialized() and self.torch.cuda.is_current_stream_capturing():
            return
        while self.unsaid and all(until.query() for _, until in self.unsaid[0][1]):
            record, waits = self.unsaid.popleft()
            if waits:
                record["peer_wait"] = round(
                    sum(since.elapsed_time(until) for since, until in waits) / 1000, 6
                )
            say(record)

    def advance_profiler(self, folder: str) -> None:
        profiler = self.torch.profiler
        if self.step == PROFILED[0] and not self.torch.autograd._profiler_enabled():
            os.makedirs(folder, exist_ok=True)  # noqa: PTH103
            file = f"{folder}/rank{self.identity.get('rank', 0)}.pt.trace.json"
            self.profiler = profiler.profile(
                schedule=profiler.schedule(wait=0, warmup=1, active=len(PROFILED) - 2, repeat=1),
                on_trace_ready=lambda done: done.export_chrome_trace(file),
            )
            self.profiler.start()
        elif self.profiler:
            self.profiler.step()
            if self.step == PROFILED[-1]:
                self.stop_profiler()

    def stop_profiler(self) -> None:
        profiler, self.profiler = self.profiler, None
        if profiler:
            profiler.stop()

    def finish(self) -> None:
        while self.unsaid:
            say(self.unsaid.popleft()[0])
        self.stop_profiler()


class TorchFinder:
    """Has `torch` found as usual, and installs the meter once it has been imported."""

    def __init__(self) -> None:
        self.searching = False

    def find_spec(self, name: str, *_: object) -> Any:
        if name != "torch" or self.searching:
            return None
        self.searching = True
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            self.searching = False
        if spec is None or type(spec.loader).__name__ != "SourceFileLoader":  # others serve several modules
            return None
        execute = spec.loader.exec_module

        def execute_and_measure(torch: Any) -> None:
            execute(torch)
            meter = Meter(torch)
            meter.safely(meter.install)

        spec.loader.exec_module = execute_and_measure
        return spec


def hand_over() -> None:
    """Leave the path as it would have been, and run the `sitecustomize` that this one stands in front of."""
    folder = os.path.dirname(__file__)  # noqa: PTH120
    sys.path[:] = [entry for entry in sys.path if entry != folder]
    this = sys.modules.pop(__name__)
    try:
        if importlib.util.find_spec(__name__):
            importlib.import_module(__name__)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, TorchFinder())
    hand_over()
