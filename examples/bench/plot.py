#!/usr/bin/env python3
# Draws the plots of docs/performance.md from the CSV of vkrdma-bench.
# SPDX-License-Identifier: BSD-3-Clause
"""Draw the results of vkrdma-bench as SVG files."""

import argparse
import csv
import sys
from dataclasses import dataclass
from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

COLUMNS = 2
SIZE_TICKS = [8, 256, 4 << 10, 64 << 10, 1 << 20, 16 << 20, 256 << 20]
AXIS_LABELS = {"latency": "one-way latency (µs)", "bandwidth": "bandwidth (GB/s)"}
# Label, colour and line style
CONTENDERS = {
    "vk_rdma": ("vk_rdma", "#0072b2", "-"),
    "staged": ("staged by hand", "#d55e00", "-"),
    "stock": ("stock UCX", "#009e73", "-"),
    "floor": ("raw copy, one process", "#777777", "--"),
}
CUDA_KINDS = [
    "cuda-malloc", "cuda-vmm", "cuda-vmm-private", "cuda-pool",
    "cuda-pool-shared", "cuda-managed", "cuda-pinned", "cuda-external",
]  # fmt: skip
# Each file's panels, as benchmark and memory
FIGURES = {
    "latency-vulkan": [("latency", "vulkan"), ("latency", "vulkan+host")],
    "latency-cuda": [
        ("latency", kind + peer) for kind in CUDA_KINDS for peer in ("", "+host")
    ],
    "bandwidth": [
        ("bandwidth", kind + peer)
        for kind in ("vulkan", "cuda-malloc", "cuda-vmm")
        for peer in ("", "+host")
    ],
    "host": [("latency", "host"), ("bandwidth", "host")],
}


@dataclass(frozen=True, order=True)
class Point:
    size: int
    median: float
    low: float
    high: float


# By benchmark and memory, then by contender
Results = dict[tuple[str, str], dict[str, list[Point]]]


def read(path: Path) -> tuple[Results, str]:
    """Return the points of a CSV file, and the names of its devices."""
    results: Results = {}
    devices = set()
    with path.open(newline="", encoding="utf-8") as file:
        reader = csv.DictReader(file)
        for row in reader:
            try:
                numbers = (float(row[name]) for name in ("median", "p10", "p90"))
                point = Point(int(row["bytes"]), *numbers)
                panel = results.setdefault((row["benchmark"], row["memory"]), {})
                panel.setdefault(row["contender"], []).append(point)
                devices.add(row["device"] or "")
            except (KeyError, TypeError, ValueError):
                sys.exit(f"{path}:{reader.line_num}: not a row of vkrdma-bench --csv")
    return results, ", ".join(sorted(devices - {""}))


def size_label(size: float, _position: int) -> str:
    for unit in ("B", "KiB", "MiB"):
        if size < 1024:
            return f"{size:g} {unit}"
        size /= 1024
    return f"{size:g} GiB"


def draw_panel(
    axes: Axes, benchmark: str, memory: str, series: dict[str, list[Point]]
) -> None:
    for contender, (label, colour, style) in CONTENDERS.items():
        points = sorted(series.get(contender, []))
        if points:
            sizes = [point.size for point in points]
            axes.plot(sizes, [point.median for point in points], style,
                      color=colour, label=label, marker=".")  # fmt: skip
            axes.fill_between(sizes, [point.low for point in points],
                              [point.high for point in points],
                              color=colour, alpha=0.15, linewidth=0)  # fmt: skip

    kind, _, peer = memory.partition("+")
    axes.set_title(f"{kind} against {peer or kind}", fontsize="medium")
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    left, right = axes.get_xlim()
    axes.set_xticks([tick for tick in SIZE_TICKS if left <= tick <= right])
    axes.xaxis.set_major_formatter(FuncFormatter(size_label))
    axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axes.set_ylabel(AXIS_LABELS[benchmark])
    axes.tick_params(labelsize="small")
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")


def draw(
    path: Path, panels: list[tuple[str, str]], results: Results, title: str
) -> None:
    rows = -(-len(panels) // COLUMNS)
    figure = Figure(figsize=(10, 0.4 + 3.3 * rows), layout="constrained")
    figure.suptitle(title, fontsize="medium")
    for index, panel in enumerate(panels, 1):
        draw_panel(figure.add_subplot(rows, COLUMNS, index), *panel, results[panel])
    figure.savefig(path, metadata={"Date": None, "Creator": None})
    print(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="written by vkrdma-bench --csv")
    parser.add_argument("directory", type=Path, help="where the plots go")
    arguments = parser.parse_args()

    # The same input gives the same files, and small ones
    matplotlib.rcParams.update({"svg.hashsalt": "vkrdma", "svg.fonttype": "none"})
    try:
        results, devices = read(arguments.csv)
        figures = {
            name: present
            for name, panels in FIGURES.items()
            if (present := [panel for panel in panels if panel in results])
        }
        if not figures:
            sys.exit(f"{arguments.csv} has no latency or bandwidth to draw")
        arguments.directory.mkdir(parents=True, exist_ok=True)
        title = f"{devices or 'Host memory'}: medians, 10th to 90th percentile shaded"
        for name, panels in figures.items():
            draw(arguments.directory / f"{name}.svg", panels, results, title)
    except (OSError, UnicodeError, csv.Error) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
