"""Runs the benchmarks and writes their tables and the chart into docs/performance.md.

`python -m benchmarks` runs them all, and `python -m benchmarks calls bulk` only those, keeping the other figures.
"""

import dataclasses
import importlib
import json
import sys
from pathlib import Path

from benchmarks.harness import Row, table

DOCS = Path(__file__).parents[1] / "docs"
FIGURES = Path(__file__).with_name("figures.json")
SECTIONS = {
    "calls": "Calls and starts on the local backend",
    "peers": "Beside the other peers",
    "containers": "Docker",
    "kubernetes": "Kubernetes",
    "commands": "The command line",
    "changes": "Staged changes",
    "bulk": "Large files and output",
    "work": "Real work",
    "density": "Many computers",
    "proxy": "The network proxy",
    "servers": "The MCP and HTTP servers",
    "features": "Each feature at ten times its usual size",
}
START, END = "<!-- written by python -m benchmarks -->", "<!-- end -->"


def draw(rows: list[Row]) -> None:
    import matplotlib.pyplot as plt

    warm = [row for row in rows if row.work in ("Warm shell call", "Warm Python call")]
    bars = {f"hutch, {row.work.split()[1]}": row.hutch for row in reversed(warm)}
    bars |= {row.peer_name.replace("`", ""): row.peer for row in warm}
    names = sorted(bars, key=bars.get, reverse=True)
    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "hutch"})
    figure, axes = plt.subplots(figsize=(7, 0.35 * len(names) + 0.8), layout="constrained")
    colours = ["#c2571a" if name.startswith("hutch") else "#8a94a0" for name in names]
    axes.bar_label(axes.barh(names, [bars[name] * 1000 for name in names], color=colours), fmt=" %.3g")
    axes.set(xscale="log", xlabel="Milliseconds for a warm call (log scale)", xmargin=0.1)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "performance.svg", metadata={"Date": None, "Creator": None})


def main(names: list[str]) -> None:
    if unknown := set(names) - SECTIONS.keys():
        sys.exit(f"There is no benchmark {unknown.pop()!r}. There are: {', '.join(SECTIONS)}.")
    figures = json.loads(FIGURES.read_text()) if FIGURES.exists() else {}
    for name in names or SECTIONS:
        rows = list(importlib.import_module(f"benchmarks.{name}").rows())
        print(table(rows), end="\n\n", flush=True)
        figures[name] = [dataclasses.asdict(row) for row in rows]
        FIGURES.write_text(json.dumps(figures, indent=1) + "\n")

    sections = {name: [Row(**row) for row in figures[name]] for name in SECTIONS if name in figures}
    written = "".join(f"\n\n## {SECTIONS[name]}\n\n{table(rows)}" for name, rows in sections.items())
    page = DOCS / "performance.md"
    before, _, rest = page.read_text().partition(START)
    page.write_text(f"{before}{START}{written}\n\n{END}{rest.partition(END)[2]}")
    draw([row for rows in sections.values() for row in rows])


main(sys.argv[1:])
