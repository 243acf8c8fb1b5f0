"""An ordinary DDP program, which prints nothing. Sleeping stands for work, so that a busy machine changes little.

STEPS, WORK (seconds), and SLOW_WORK or SLOW_INPUT as RANK:SECONDS, come from the environment.
"""

import os
import time

import torch
from torch.utils.data import DataLoader, DistributedSampler

BATCH, STEPS = 4, int(os.environ.get("STEPS", "14"))
torch.distributed.init_process_group("gloo")


def planted(name):
    rank, _, seconds = os.environ.get(name, "").partition(":")
    return float(seconds) if rank == str(torch.distributed.get_rank()) else 0


class Data(torch.utils.data.Dataset):
    def __len__(self):
        return STEPS * BATCH * torch.distributed.get_world_size()

    def __getitem__(self, index):
        time.sleep(planted("SLOW_INPUT") / BATCH)
        return torch.ones(8)


class Work(torch.autograd.Function):
    @staticmethod
    def forward(_, x):
        time.sleep(float(os.environ.get("WORK", "0.1")) + planted("SLOW_WORK"))
        return x.clone()

    @staticmethod
    def backward(_, gradient):
        return gradient


model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
for batch in DataLoader(Data(), BATCH, sampler=DistributedSampler(Data())):
    optimizer.zero_grad()
    Work.apply(model(batch)).square().mean().backward()
    optimizer.step()
torch.distributed.destroy_process_group()
