"""Writes pytorch_values.json: what PyTorch, in f64, gives for the cases that pytorch.rs replays."""

import json
import math
from pathlib import Path

import torch
from torch.nn import functional
from torch.optim import lr_scheduler

torch.set_default_dtype(torch.float64)

ACTIVATIONS = {
    "identity": lambda z: z,
    "relu": functional.relu,
    "leaky-relu": functional.leaky_relu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "gelu": functional.gelu,
    "silu": functional.silu,
    "softplus": functional.softplus,
    "sine": torch.sin,
}
LABELS = torch.tensor([0, 2, 1, 2, 0])


def wave(count, phase):
    return torch.tensor([1.5 * math.sin(phase + 1.7 * n) for n in range(count)]).float().double()


def mix(x):
    x = (x ^ x >> 16) * 0x7FEB352D % 2**32
    x = (x ^ x >> 15) * 0x846CA68B % 2**32
    return x ^ x >> 16


def mask(rate, step):
    """The project's mask for seed 0, since PyTorch's own generator can't be shared."""
    level = mix(mix((mix(mix(0x9E3779B9)) + step) % 2**32) + 1)
    hashes = [[mix(mix(level + row) + unit) for unit in range(4)] for row in range(5)]
    return (torch.tensor(hashes) >= rate * 2**32) / (1 - rate)


def loss_of(outputs, case):
    name, smoothing = case["loss"], case.get("label_smoothing", 0.0)
    if name == "cross-entropy":
        weights = torch.tensor(case["class_weights"]) if "class_weights" in case else None
        return functional.cross_entropy(outputs, LABELS, weights, label_smoothing=smoothing)
    if name == "binary-cross-entropy":
        targets = functional.one_hot(LABELS).double() * (1 - smoothing) + smoothing / 2
        return functional.binary_cross_entropy_with_logits(outputs, targets)
    function = {
        "mse": functional.mse_loss,
        "l1": functional.l1_loss,
        "huber": functional.huber_loss,
    }
    rows = function[name](outputs, wave(15, 2).view(5, 3), reduction="none").mean(1)
    weights = torch.tensor(case.get("row_weights", [1.0] * 5))
    return (rows * weights).sum() / weights.sum()


def run(case):
    """Five full-batch steps of a 2-4-3 network: the first loss and gradient, and the end."""
    case = {"activation": "tanh", "loss": "cross-entropy", "optimizer": "sgd"} | case
    flat = wave(27, 0).requires_grad_()
    settings = {key: case[key] for key in ("momentum", "weight_decay") if key in case}
    kind = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}
    optimizer = kind[case["optimizer"]]([flat], lr=0.05, **settings)
    for step in range(5):
        w1, b1, w2, b2 = flat.split([8, 4, 12, 3])
        hidden = ACTIVATIONS[case["activation"]](wave(10, 1).view(5, 2) @ w1.view(4, 2).T + b1)
        hidden = hidden * mask(case.get("dropout", 0.0), step)
        penalty = case.get("l2", 0.0) / 2 * (w1.square().sum() + w2.square().sum())
        loss = loss_of(hidden @ w2.view(3, 4).T + b2, case) + penalty
        optimizer.zero_grad()
        loss.backward()
        if step == 0:
            case |= {
                "first_loss": rounded([loss.item()])[0],
                "gradient": rounded(flat.grad.tolist()),
            }
        if "clip" in case:
            torch.nn.utils.clip_grad_norm_([flat], case["clip"])
        optimizer.step()
    return case | {"end": rounded(flat.tolist())}


def rates(name, warmup):
    """The rates of four epochs of five steps."""
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.1)
    seen = []
    if warmup:
        ramp = lr_scheduler.LinearLR(optimizer, 1 / warmup, total_iters=warmup - 1)
        for _ in range(warmup):
            seen.append(ramp.get_last_lr()[0])
            optimizer.step()
            ramp.step()
    length = 20 - warmup
    schedule = {
        "constant": lambda: lr_scheduler.ConstantLR(optimizer, 1.0),
        "cosine": lambda: lr_scheduler.CosineAnnealingLR(optimizer, length),
        "one-cycle": lambda: lr_scheduler.OneCycleLR(optimizer, 0.1, length, cycle_momentum=False),
        "exponential": lambda: lr_scheduler.ExponentialLR(optimizer, 0.95),
    }[name]()
    for step in range(length):
        seen.append(schedule.get_last_lr()[0])
        optimizer.step()
        if name != "exponential" or step % 5 == 4:
            schedule.step()
    return {"schedule": name, "warmup": warmup, "rates": rounded(seen)}


def rounded(values):
    return [float(f"{value:.9g}") for value in values]


CASES = [{"activation": name} for name in ACTIVATIONS] + [
    {"loss": "binary-cross-entropy"},
    {"loss": "binary-cross-entropy", "label_smoothing": 0.2},
    {"loss": "mse"},
    {"loss": "l1"},
    {"loss": "huber"},
    {"loss": "mse", "row_weights": [1, 0, 2, 0.5, 3]},
    {"class_weights": [1, 3, 0.5]},
    {"class_weights": [1, 3, 0.5], "label_smoothing": 0.2},
    {"dropout": 0.25},
    {"l2": 0.1, "clip": 0.2},
    {"momentum": 0.9, "weight_decay": 0.1},
    {"optimizer": "adam", "weight_decay": 0.1},
    {"optimizer": "adamw"},
]
SCHEDULES = ["constant", "cosine", "one-cycle", "exponential"]
records = [run(case) for case in CASES] + [rates(s, w) for s in SCHEDULES for w in (0, 4)]
lines = ",\n".join(json.dumps(record) for record in records)
Path(__file__).with_suffix(".json").write_text(f"[\n{lines}\n]\n")
