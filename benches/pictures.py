#!/usr/bin/env python3
"""Times `mlp train PICTURE`, with no flags, beside a peer, as whole processes on the CPU.

The peer is a script that takes a picture and --threads, and prints a JSON line with its `psnr`,
its `parameters` and the `seconds` of its training loop.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from contenders import PEERS, run

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("peer", type=Path)
parser.add_argument("pictures", type=Path, nargs="+")
parser.add_argument("--mlp", type=Path, default=PEERS.parents[1] / "target/release/mlp")
args = parser.parse_args()

print("| picture | mlp: dB, s, MB | peer: dB, s (its loop alone), MB | times sooner |")
print("| --- | --- | --- | --- |")
with tempfile.TemporaryDirectory() as folder:
    for picture in args.pictures:
        flags = ["--out", f"{folder}/model", "--device", "cpu", "--json"]
        output, seconds, _ = run([str(args.mlp), "train", str(picture), *flags], "pictures")
        ours = json.loads(output.splitlines()[-1])
        peer = [sys.executable, str(args.peer), str(picture), "--threads", str(os.cpu_count())]
        output, slower, _ = run(peer, "pictures")
        theirs = json.loads(output)
        print(
            f"| {picture.name} | {ours['psnr']:.1f}, {seconds:.2f},",
            f"{ours['model_bytes'] / 1e6:.1f} |",
            f"{theirs['psnr']:.1f}, {slower:.1f} ({theirs['seconds']:.1f}),",
            f"{theirs['parameters'] * 4 / 1e6:.1f} | {slower / seconds:.1f} |",
            flush=True,
        )
