"""An ordinary PyTorch program for two CPU ranks. It prints nothing, and knows nothing of stepwatch."""

import argparse
import time

import torch
from torch.utils.data import DataLoader, Dataset, DistributedSampler


class Images(Dataset):
    def __init__(self, read_ms):
        self.read_ms = read_ms

    def __len__(self):
        return 960

    def __getitem__(self, index):
        time.sleep(self.read_ms / 1000)  # stands for a disk
        return torch.full((256,), index % 10 / 10), index % 10


parser = argparse.ArgumentParser()
parser.add_argument("--read-ms", type=float, default=2)
images = Images(parser.parse_args().read_ms)

torch.distributed.init_process_group("gloo")
torch.manual_seed(0)
layers = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 10))
model = torch.nn.parallel.DistributedDataParallel(layers)
optimizer = torch.optim.AdamW(model.parameters())
for batch, labels in DataLoader(images, batch_size=16, sampler=DistributedSampler(images)):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(batch), labels).backward()
    optimizer.step()
torch.distributed.destroy_process_group()
