"""The programs that compare.py times, each behind one function of a workload."""

import importlib.util
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

PEERS = Path(__file__).resolve().parent / "peers"
SCRATCH = tempfile.TemporaryDirectory()

# Environment variables for `mlp` and Burn, which have no switch of their own.
RUST_VARIABLES: dict[str, str] = {}

Figures = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    name: str
    widths: tuple[int, ...]
    batch: int
    loss: str = "cross-entropy"
    infer: bool = False

    @property
    def layers(self) -> str:
        return ",".join(map(str, self.widths))

    @property
    def flops(self) -> float:
        products = [2.0 * a * b for a, b in zip(self.widths, self.widths[1:], strict=False)]
        return self.batch * (sum(products) if self.infer else 3 * sum(products) - products[0])


@dataclass(frozen=True)
class Contender:
    name: str
    # Contenders are compared within a precision. TF32 is only reported.
    precision: str
    measure: Callable[[Workload], Figures]


def hold_to_avx2() -> None:
    """Keeps every contender that starts after this from using AVX-512."""
    library, source = f"{SCRATCH.name}/hide_avx512.so", PEERS.parent / "hide_avx512.c"
    subprocess.run(["cc", "-O1", "-shared", "-fPIC", source, "-o", library], check=True)
    RUST_VARIABLES["LD_PRELOAD"] = library
    os.environ["ATEN_CPU_CAPABILITY"] = "avx2"
    # PyTorch would later load what it has compiled for AVX2, and crash.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{SCRATCH.name}/inductor"
    os.environ["MKL_ENABLE_INSTRUCTIONS"] = os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"


def run(command: list[str], cache: str) -> tuple[str, float, float]:
    """Returns a command's output, seconds and peak MB. A `cache` name starts with empty caches."""
    folder = Path(SCRATCH.name) / cache
    folder.mkdir(exist_ok=True)
    caches = ["XDG_CACHE_HOME", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH"]
    environment = os.environ | dict.fromkeys(caches, str(folder))
    if command[0] != sys.executable:
        environment |= RUST_VARIABLES
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=out, stderr=errors, cwd=folder, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        out.seek(0)
        errors.seek(0)
        if status != 0:
            raise RuntimeError(errors.read()[-300:])
        return out.read(), seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def command_line(name: str, precision: str, command: Callable[[Workload], list[str]]) -> Contender:
    def measure(workload: Workload) -> Figures:
        output, _, peak = run(command(workload), f"{name}-{hash(workload)}")
        return {**json.loads(output.splitlines()[-1]), "peak_mb": peak}

    return Contender(name, precision, measure)


def mlp(binary: Path, device: str, precision: str, seconds: float) -> Contender:
    def command(it: Workload) -> list[str]:
        flags = f"--layers {it.layers} --batch {it.batch} --loss {it.loss} --seconds {seconds}"
        flags += f" --device {device} --precision {precision} --json" + " --infer" * it.infer
        return [str(binary), "bench", *flags.split()]

    return command_line("mlp" if precision == "f32" else "mlp f16", precision, command)


def burn(binary: Path, device: str) -> Contender:
    def command(it: Workload) -> list[str]:
        backend = "cpu" if device == "cpu" else "wgpu"
        return [str(binary), backend, it.layers, str(it.batch), it.loss] + ["infer"] * it.infer

    return command_line("Burn", "f32", command)


class Torch:
    """A running peers/torch_step.py."""

    def __init__(self) -> None:
        command, pipe = [sys.executable, str(PEERS / "torch_step.py")], subprocess.PIPE
        self.process = subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True)
        self.facts = self.answer()

    @staticmethod
    def is_installed() -> bool:
        return importlib.util.find_spec("torch") is not None

    def answer(self) -> Figures:
        assert self.process.stdout
        answer: Figures = json.loads(self.process.stdout.readline() or '{"error": "it crashed"}')
        if "error" in answer:
            raise RuntimeError(answer["error"])
        return answer

    def contender(self, device: str, mode: str, precision: str, seconds: float) -> Contender:
        def measure(it: Workload) -> Figures:
            case = {"layers": it.layers, "batch": it.batch, "loss": it.loss, "infer": it.infer}
            case |= {"device": device, "mode": mode, "precision": precision, "seconds": seconds}
            print(json.dumps(case), file=self.process.stdin, flush=True)
            figures = self.answer()
            # Its threads spin for a moment after their work, which would slow the next contender.
            time.sleep(0.2 * (device == "cpu"))
            return figures

        name = f"PyTorch {mode}" + f" {precision}" * (precision != "f32")
        return Contender(name, "f16" if precision == "bf16" else precision, measure)
