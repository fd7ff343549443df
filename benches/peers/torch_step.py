#!/usr/bin/env python3
"""Times PyTorch's MLP training step (forward, loss, backward, Adam) or forward pass.

It answers each JSON line on stdin, a `Case`, with a JSON line, so that one import and one
compilation serve many interleaved rounds. Its first line describes the machine.

Data is random, lives on the device, and rotates over 8 batches. The modes are eager (with fused
Adam), graph (the eager step replayed as a CUDA graph) and compile (torch.compile of forward and
loss; on CUDA the whole step is graphed too).
"""

import functools
import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

ROTATION = 8
SAMPLES = 5


@dataclass(frozen=True)
class Case:
    layers: str
    batch: int
    loss: str
    infer: bool
    device: str
    mode: str
    precision: str


@functools.cache
def prepare(case: Case) -> Callable[[], None]:
    """Returns a function that runs one rotation."""
    widths = [int(width) for width in case.layers.split(",")]
    graphed = case.device == "cuda" and case.mode != "eager"
    layers: list[nn.Module] = []
    for fan_in, fan_out in itertools.pairwise(widths):
        layers += [nn.Linear(fan_in, fan_out), nn.ReLU()]
    model = nn.Sequential(*layers[:-1]).to(case.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-3, fused=True, capturable=graphed)

    inputs = torch.randn(ROTATION, case.batch, widths[0], device=case.device)
    criterion: Callable[[Tensor, Tensor], Tensor]
    if case.loss == "mse":
        targets = torch.randn(ROTATION, case.batch, widths[-1], device=case.device)
        criterion = nn.functional.mse_loss
    else:
        targets = torch.randint(widths[-1], (ROTATION, case.batch), device=case.device)
        criterion = nn.functional.cross_entropy
    mixed = case.precision == "bf16" and not case.infer
    if case.precision == "bf16":
        inputs = inputs.bfloat16()
        if case.infer:
            model.bfloat16()

    def plain(x: Tensor, y: Tensor) -> Tensor:
        return model(x) if case.infer else criterion(model(x).float(), y)

    def autocast(x: Tensor, y: Tensor) -> Tensor:
        with torch.autocast(case.device, torch.bfloat16, cache_enabled=False):
            return plain(x, y)

    forward: Callable[[Tensor, Tensor], Tensor] = autocast if mixed else plain
    if case.mode == "compile":
        forward = torch.compile(forward, dynamic=False)
    batches = list(zip(inputs, targets, strict=True))

    def rotation() -> None:
        with torch.set_grad_enabled(not case.infer):
            for x, y in batches:
                result = forward(x, y)
                if not case.infer:
                    optimizer.zero_grad(set_to_none=True)
                    result.backward()
                    optimizer.step()

    if not graphed:
        rotation()
        return rotation
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        rotation()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rotation()
    # The graph holds addresses only, so the tensors behind them have to be kept alive.
    KEPT.append(rotation)
    return graph.replay


KEPT: list[Callable[[], None]] = []


def step_ms(case: Case, seconds: float) -> float:
    torch.set_float32_matmul_precision("high" if case.precision == "tf32" else "highest")
    run = prepare(case)

    def timed(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            run()
        if case.device == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    once = timed(1)
    repeats, samples = max(1, int(seconds / SAMPLES / once)), SAMPLES if once < seconds / 2 else 1
    return 1e3 * statistics.median(timed(repeats) for _ in range(samples)) / ROTATION


def main() -> None:
    # Every case compiles the same function, and past this limit PyTorch would run it eagerly.
    torch._dynamo.config.recompile_limit = 256
    cuda = torch.cuda.get_device_name() if torch.cuda.is_available() else None
    facts = {"version": torch.__version__, "threads": torch.get_num_threads(), "cuda": cuda}
    print(json.dumps(facts), flush=True)
    for line in sys.stdin:
        request = json.loads(line)
        seconds = request.pop("seconds")
        try:
            print(json.dumps({"step_ms": step_ms(Case(**request), seconds)}), flush=True)
        except RuntimeError as error:
            print(json.dumps({"error": str(error)[:200]}), flush=True)


if __name__ == "__main__":
    main()
