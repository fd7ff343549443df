#!/usr/bin/env python3
"""Times `mlp` beside whichever peers are present, interleaved, and prints Markdown tables.

PyTorch takes part if this Python can import it, and Burn if benches/peers/burn-step is built.
"""

import argparse
import json
import math
import random
import statistics
import sys
import time
from dataclasses import replace
from pathlib import Path

from contenders import PEERS, Contender, Figures, Torch, Workload, burn, hold_to_avx2, mlp, run

STANDARD = [
    Workload("tabular", (32, 128, 128, 2), 128),
    Workload("book", (784, 256, 10), 256),
    Workload("narrow", (32, 64, 64, 64, 4), 16384, "mse"),
    Workload("wide", (1024, 1024, 1024, 1024, 16), 1024),
]
# On hardware only: the batch size of tiny-cuda-nn's published figures.
LARGE = replace(STANDARD[2], name="narrow-large", batch=262144)
BOOK = "--hidden 256 --activation relu --optimizer sgd --lr 0.1 --schedule constant --batch 256"
BOOK += " --epochs 10 --validation 0"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
parser.add_argument("--mlp", type=Path, default=PEERS.parents[1] / "target/release/mlp")
parser.add_argument(
    "--burn", type=Path, default=PEERS / "burn-step/target/release/examples/burn-step"
)
parser.add_argument("--fashion", type=Path, default="/usr/share/datasets/fashion-mnist")
parser.add_argument("--parts", default="train,infer,shapes,jobs")
parser.add_argument("--avx2", action="store_true", help="keep every contender from AVX-512")
parser.add_argument("--rounds", type=int, default=3)
parser.add_argument("--seconds", type=float, default=0.5, help="of timing in each round")
parser.add_argument("--shapes", type=int, default=10, help="how many to draw at random")
parser.add_argument("--seed", type=int, default=0, help="of the random shapes")
parser.add_argument("--minutes", type=float, default=math.inf, help="start nothing after this")
parser.add_argument("--save", type=Path, help="a JSON file of the medians, for chart.py")
args = parser.parse_args()
args.mlp, args.burn, args.fashion = args.mlp.resolve(), args.burn.resolve(), args.fashion.resolve()
deadline = time.monotonic() + 60 * args.minutes


def random_shapes(most_flops: float) -> list[Workload]:
    draw = random.Random(args.seed)
    shapes: list[Workload] = []
    while len(shapes) < args.shapes:
        depth = draw.choice([1, 2, 2, 3, 4, 8])
        widths = [round(2 ** draw.uniform(3, 9.7)) for _ in range(depth + 1)]
        outputs = draw.choice([1, 1, 3, 10, 47])
        batch = draw.choice([1, 7, 32, 100, 333, 1000, 4096])
        loss = "mse" if outputs == 1 else "cross-entropy"
        shape = Workload("", (*widths, outputs), batch, loss)
        if shape.flops < most_flops:
            shapes.append(replace(shape, name=f"{shape.layers} × {batch}"))
    return shapes


def race(workload: Workload, contenders: list[Contender]) -> dict[str, Figures]:
    """Each contender's median step, with the start-up and memory of its first, cold, round."""
    rounds: dict[str, list[Figures]] = {contender.name: [] for contender in contenders}
    for contender in contenders * args.rounds:
        try:
            if time.monotonic() < deadline:
                rounds[contender.name].append(contender.measure(workload))
        except RuntimeError as error:
            print(f"{contender.name} failed on {workload.name}: {error}", file=sys.stderr)
    return {
        name: runs[0] | {"step_ms": statistics.median(one["step_ms"] for one in runs)}
        for name, runs in rounds.items()
        if runs
    }


def ratio(results: dict[str, Figures], contenders: list[Contender], ours: Contender) -> float:
    """How many times faster `ours` is than the fastest peer at its precision."""
    rivals = [it.name for it in contenders if it.precision == ours.precision and it != ours]
    times = [results[name]["step_ms"] for name in rivals if name in results]
    return (
        min(times) / results[ours.name]["step_ms"] if times and ours.name in results else math.nan
    )


def row(*cells: object) -> None:
    text = [f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print("| " + " | ".join("-" if cell == "nan" else cell for cell in text) + " |", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n### {title}\n")
    row(*cells)
    row(*["---"] * len(cells))


def table(
    title: str, workloads: list[Workload], contenders: list[Contender], peak: float
) -> dict[str, dict[str, Figures]]:
    ours = [it for it in contenders if it.name.startswith("mlp")]
    names = [it.name for it in contenders]
    speedups = [f"{it.name}: times faster" for it in ours]
    header(f"{title}, in milliseconds", "", *names, *speedups, "share of peak")
    results, ratios = {}, []
    for workload in workloads:
        found = results[workload.name] = race(workload, contenders)
        times = [found.get(name, {}).get("step_ms", math.nan) for name in names]
        ratios.append([ratio(found, contenders, it) for it in ours])
        share = workload.flops / times[0] / 1e6 / peak
        row(workload.name, *times, *ratios[-1], f"{share:.0%}" if found else "out of time")
    known = [first for first, *_ in ratios if not math.isnan(first)]
    if known:
        print(f"\nGeometric mean {statistics.geometric_mean(known):.2f}, least {min(known):.2f}.")
    return results


def jobs(torch_device: str | None) -> None:
    train = [str(args.mlp), "train", str(args.fashion), "--out", "model", "--device", args.device]
    commands = {"mlp, book recipe": train + BOOK.split(), "mlp, default recipe": train}
    if torch_device:
        script = [str(PEERS / "torch_book.py"), str(args.fashion), torch_device]
        commands["PyTorch, book recipe"] = [sys.executable, *script]
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for name in list(commands) * args.rounds:
        if time.monotonic() < deadline:
            runs[name].append(run(commands[name], "jobs")[1:])
    header("Fashion-MNIST, whole process", "", "seconds", "peak MB")
    for name, found in runs.items():
        medians = [statistics.median(column) for column in zip(*found, strict=True)]
        row(name, *(medians or ["out of time", "-"]))


def main() -> None:
    if args.avx2:
        hold_to_avx2()
    contenders = [mlp(args.mlp, args.device, "f32", args.seconds)]
    facts = contenders[0].measure(Workload("", (8, 8), 8))
    software, hardware = facts["software"], args.device == "gpu" and not facts["software"]
    print(f"## {facts['device']}")
    if hardware:
        contenders.append(mlp(args.mlp, args.device, "f16", args.seconds))
    torch, torch_device = Torch() if Torch.is_installed() and not software else None, None
    if torch and (torch.facts["cuda"] or not hardware):
        print(f"\nPyTorch: {torch.facts}")
        torch_device = "cuda" if hardware else "cpu"
        for precision in ["f32", "tf32", "bf16"] if hardware else ["f32"]:
            for mode in ["eager", "graph", "compile"] if hardware else ["eager", "compile"]:
                if (precision, mode) not in [("tf32", "eager"), ("tf32", "compile")]:
                    contenders.append(torch.contender(torch_device, mode, precision, args.seconds))
    if args.burn.exists():
        contenders.append(burn(args.burn, args.device))
    # Compiling takes PyTorch longer than all the timing, so other shapes go without it.
    quick = [it for it in contenders if "compile" not in it.name]

    side = 4096 if hardware else 512 if software else 1024
    product = Workload("peak", (side, side), side, infer=True)
    plain = [it for it in quick if it.precision == "f32" and it.name != "Burn"]
    peak = max(product.flops / it["step_ms"] / 1e6 for it in race(product, plain).values())
    print(f"\nPeak, as the fastest f32 product of side {side} measured: {peak:.0f} GFLOP/s.")

    workloads, parts, saved = STANDARD[: 3 if software else 4], args.parts.split(","), {}
    workloads += [LARGE] * hardware
    if "train" in parts:
        saved = table("A training step", workloads, contenders, peak)
        fields = {"first_step_s": "first step, s", "peak_mb": "peak MB"}
        columns = [(it.name, key) for key in fields for it in contenders if "Torch" not in it.name]
        header("Start-up with empty caches", "", *(f"{a}: {fields[b]}" for a, b in columns))
        for name, found in saved.items():
            row(name, *(found.get(who, {}).get(key, math.nan) for who, key in columns))
    if "infer" in parts:
        one_row = [replace(STANDARD[0], name="tabular, one row", batch=1)] * (args.device == "cpu")
        table(
            "A forward pass",
            [replace(it, infer=True) for it in workloads + one_row],
            contenders,
            peak,
        )
    if "shapes" in parts:
        table("A step of random shapes", random_shapes(3e8 if software else 1e10), quick, peak)
    if "jobs" in parts and args.fashion.is_dir() and not software:
        jobs(torch_device)
    if args.save:
        args.save.write_text(json.dumps({"device": facts["device"], "training": saved}))


main()
