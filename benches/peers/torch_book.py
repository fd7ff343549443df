#!/usr/bin/env python3
"""The book recipe in PyTorch, as a whole job: torch_book.py FASHION_FOLDER [cpu|cuda].

784-256-10 with ReLU, SGD at 0.1, batch 256, 10 epochs. The data stays in one tensor, without a
DataLoader, which is PyTorch at its fastest.
"""

import gzip
import sys
from pathlib import Path

import torch
from torch import Tensor, nn

folder, device = Path(sys.argv[1]), (sys.argv[2:] or ["cpu"])[0]


def read(name: str, header: int) -> Tensor:
    data = bytearray(gzip.decompress((folder / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header).to(device)


images = read("train-images-idx3-ubyte.gz", 16).view(-1, 784).float().div_(255)
labels = read("train-labels-idx1-ubyte.gz", 8).long()
model = nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)).to(device)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for _ in range(10):
    for rows in torch.randperm(len(images), device=device).split(256):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images[rows]), labels[rows])
        loss.backward()
        optimizer.step()
print(f"last loss {loss.item():.4f}")
