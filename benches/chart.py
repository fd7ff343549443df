#!/usr/bin/env python3
"""Draws the README's chart from files that `compare.py --save` wrote.

chart.py docs/performance.svg "CPU=cpu.json" "lavapipe 26=lavapipe.json"
"""

import json
import sys
from pathlib import Path

from matplotlib import pyplot

out, *panels = sys.argv[1:]
pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "chart", "font.size": 10})
figure, axes = pyplot.subplots(1, len(panels), figsize=(3 * len(panels), 2.6), squeeze=False)
for panel, plot in zip(panels, axes[0], strict=True):
    title, path = panel.split("=")
    workloads = json.loads(Path(path).read_text())["training"]
    ratios, labels = [], []
    for results in workloads.values():
        times = {name: figures["step_ms"] for name, figures in results.items()}
        best, peer = min((time, name) for name, time in times.items() if "mlp" not in name)
        ratios.append(best / times["mlp"])
        labels.append(f"{ratios[-1]:.1f}× {peer.split()[0]}")
    plot.bar_label(plot.barh(list(workloads), ratios, color="#1f67b2"), labels, padding=3)
    plot.axvline(1, color="#d97014", linewidth=1)
    plot.set(title=title, xlim=(0, 1.75 * max(ratios)), xticks=[1], xticklabels=["peer"])
    plot.invert_yaxis()
    plot.spines[["top", "right"]].set_visible(False)
figure.suptitle("Training steps a second, relative to the fastest peer", fontweight="bold")
figure.tight_layout()
figure.savefig(out, metadata={"Date": None})
