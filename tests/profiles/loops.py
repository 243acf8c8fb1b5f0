"""Training loops that the hook must count rightly. Each runs in a fork, and leaves its standard error in NAME.log."""

import copy
import io
import os
import sys
import time

import torch
import torch._dynamo
from torch.utils.data import DataLoader, TensorDataset


class Slow(TensorDataset):
    def __getitem__(self, index):
        time.sleep(0.01)
        return super().__getitem__(index)


def parts(samples=24, dataset=TensorDataset, **loading):
    model = torch.nn.Linear(2, 1)
    return (
        model,
        torch.optim.SGD(model.parameters(), lr=0.1),
        DataLoader(dataset(torch.ones(samples, 2)), 4, **loading),
    )


def train(model, optimizer, batches):
    for (batch,) in batches:
        model(batch).sum().backward()
        optimizer.step()


def accumulation():
    model, optimizer, batches = parts(48, Slow)
    for number, (batch,) in enumerate(batches, 1):
        model(batch).sum().backward()
        if number % 3 == 0:
            optimizer.step()


def two_optimizers():
    (one, first, batches), (other, second, _) = parts(), parts()
    for batch in batches:
        train(one, first, [batch])
        train(other, second, [batch])


def twice_a_batch():
    model, optimizer, batches = parts()
    for batch in batches:
        train(model, optimizer, [batch, batch])


def one_batch_again_and_again():
    model, optimizer, batches = parts()
    train(model, optimizer, [next(iter(batches))] * 4)


def two_batches_at_a_time():
    model, optimizer, batches = parts()
    for pair in zip(*[iter(batches)] * 2, strict=True):
        train(model, optimizer, pair)


def subclass():
    class Mine(torch.optim.SGD):
        def step(self):
            return super().step()

    model, _, batches = parts()
    train(model, Mine(model.parameters(), lr=0.1), batches)


def workers():
    train(*parts(22, num_workers=2))


def evaluation():
    (model, optimizer, batches), (*_, held_out) = parts(), parts(dataset=Slow)
    for number, batch in enumerate(batches):
        train(model, optimizer, [batch])
        if number == 2:
            list(held_out)


def fetching_ahead():
    (model, optimizer, batches), (*_, held_out) = parts(), parts()
    batches = iter(batches)
    following = next(batches)
    for number in range(6):
        batch, following = following, next(batches, None)
        train(model, optimizer, [batch])
        if number == 4:
            list(held_out)


def new_data_each_epoch():
    model, optimizer, _ = parts()
    for *_, batches in [parts(8) for _ in range(3)]:
        train(model, optimizer, batches)


def compiled():
    model, optimizer, batches = parts()
    optimizer.step = torch.compile(optimizer.step, backend="eager")
    train(torch.compile(model, backend="eager", fullgraph=True), optimizer, batches)


def compiled_whole():
    model, optimizer, batches = parts()
    step = torch.compile(train, backend="eager")
    for batch in batches:
        step(model, optimizer, [batch])


def saved():
    model, optimizer, batches = parts()
    train(model, optimizer, batches)
    torch.save((copy.deepcopy(model), optimizer, batches), io.BytesIO())


def broken_hook():
    torch.cuda.is_initialized = None
    train(*parts())


def failing_dataset():
    class Failing(TensorDataset):
        def __getitem__(self, index):
            raise KeyError("mine")

    try:
        train(*parts(dataset=Failing))
    except KeyError as error:
        print(error, file=sys.stderr)


for name in sys.argv[1:]:
    if not os.fork():
        os.dup2(os.open(f"{name}.log", os.O_WRONLY | os.O_CREAT), 2)
        globals()[name]()
        print("trained", file=sys.stderr)
        sys.exit()
    os.wait()
