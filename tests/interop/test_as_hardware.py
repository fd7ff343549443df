"""How `auto` treats a hardware GPU, with lavapipe presented as one."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

AS_HARDWARE = Path(__file__).resolve().parents[2] / "benches/kernels/as-hardware"


@pytest.fixture
def mlp(tmp_path):
    random = np.random.default_rng(0)
    np.save(tmp_path / "x.npy", random.normal(size=(200, 4)).astype("f4"))
    np.save(tmp_path / "y.npy", random.integers(0, 2, 200))

    def run(line, **variables):
        command = [AS_HARDWARE, os.environ["MLP_BINARY"], *line.split(), "--json"]
        env = os.environ | {"XDG_CACHE_HOME": str(tmp_path)} | variables
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout.splitlines()[-1]), done.stderr

    return run


TRAIN = "train x.npy --labels y.npy --out m --hidden 8 --epochs 2"


def test_auto_leaves_a_small_job_on_the_cpu_and_says_why(mlp):
    result, notes = mlp(TRAIN)
    assert result["device"].startswith("CPU")
    assert "taking the CPU" in notes and "to start" in notes
    assert "llvmpipe" in mlp("devices")[0]["auto"]
    assert "llvmpipe" in mlp(f"{TRAIN} --precision f16")[0]["device"]


def test_auto_follows_the_crossover_that_was_measured(mlp):
    path = Path(mlp("tune --seconds 0.1")[0]["path"])
    saved = json.loads(path.read_text())
    saved["crossover"]["cpu_flops"] = 1000
    path.write_text(json.dumps(saved))
    assert "llvmpipe" in mlp(TRAIN)[0]["device"]


def test_auto_passes_over_an_adapter_that_will_not_open(mlp):
    # AMD's driver lists this chip without having one, and cannot open a device on it.
    radeon = next(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    result, notes = mlp("devices", RADV_FORCE_FAMILY="navi21", VK_DRIVER_FILES=str(radeon))
    assert result["auto"].startswith("CPU")
    assert "passing over" in notes and "NAVI21" in notes.upper()
