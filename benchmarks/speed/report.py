"""The benchmark's results as lines, tables and a chart. A ratio is the fastest peer's time over ours."""

import math
import statistics
from pathlib import Path

WORK = ("forward", "train", "train+inputs")
FLOORS = {"train": (5, 2, 1.4, 1.3, 1.1), "forward": (1.7, 1.5, 1.2, 1.1, 1.0)}
NEAR_THE_PEAK = 0.8  # from this share on, it is enough to be no slower than the peer
STANDARD = ("rnn", "gru", "lstm", "indrnn")


def fastest_peer(row: dict) -> tuple[str, float]:
    medians = {name: statistics.median(samples) for name, samples in row["samples"].items()}
    ours = medians.pop("rnngen")
    name = min(medians, key=medians.__getitem__, default="none")
    return name, medians.get(name, math.nan) / ours


def share(row: dict) -> float:
    """Of the peak, counting only the products that the equations need."""
    return row["flops"] / statistics.median(row["samples"]["rnngen"]) / row["peak"]


def misses(row: dict) -> bool:
    ratio = fastest_peer(row)[1]
    floor = FLOORS.get(row["work"], [0] * 5)[row["number"] - 1]
    return ratio < floor and not (share(row) >= NEAR_THE_PEAK and ratio >= 1)


def line(row: dict) -> str:
    def timing(name: str, samples: list[float]) -> str:
        median = statistics.median(samples)
        return f"{name} {median * 1e3:.3f} ms ±{(max(samples) - min(samples)) / 2 / median:.0%}"

    case = f"{row['cell']:14} {row['shape']!s:20} {row['work']:12} {row['cores']} core"
    verdict = f"{fastest_peer(row)[1]:5.2f}x{'!' if misses(row) else ' '} {share(row):4.0%} of peak"
    return f"{case}  {verdict}  {', '.join(timing(*item) for item in row['samples'].items())}"


def summary(rows: list[dict]) -> str:
    """Markdown: for each kind of work, a row for each cell and a column for each shape."""
    peaks = {row["cores"]: row["peak"] for row in rows}
    lines = [
        "",
        "Peak: " + ", ".join(f"{peak / 1e9:.0f} GFLOP/s on {cores}" for cores, peak in peaks.items()) + " core(s).",
    ]
    lines.append(
        "Entries are the ratio for each core count, and our share of the peak on the first. ! misses a target."
    )
    for work in WORK:
        chosen = [row for row in rows if row["work"] == work]
        if not chosen:
            continue
        shapes = {row["number"]: row["shape"] for row in reversed(chosen)}
        numbers = sorted(shapes)
        lines += ["", f"| {work} | {' | '.join(', '.join(map(str, shapes[n])) for n in numbers)} |"]
        lines.append("|---" * (len(numbers) + 1) + "|")
        for cell in dict.fromkeys(row["cell"] for row in chosen):
            entries = (_entry([r for r in chosen if (r["cell"], r["number"]) == (cell, n)]) for n in numbers)
            lines.append(f"| {cell} | {' | '.join(entries)} |")
        lines.append("")
        for title, cells in (("all cells", None), (", ".join(STANDARD), STANDARD)):
            ratios = [
                [fastest_peer(r)[1] for r in chosen if r["cores"] == n and r["cell"] in (cells or r["cell"])]
                for n in peaks
            ]
            if all(ratios):
                means = (math.exp(statistics.fmean(map(math.log, each))) for each in ratios)
                lines.append(f"Geometric mean over {title}: {' / '.join(f'{mean:.2f}' for mean in means)}.")
    return "\n".join(lines)


def _entry(rows: list[dict]) -> str:
    ratios = " / ".join(f"{fastest_peer(row)[1]:.2f}{'!' * misses(row)}" for row in rows)
    return f"{ratios} ({share(rows[0]):.0%})"


def chart(rows: list[dict], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.2), layout="constrained")
    cells = list(dict.fromkeys(row["cell"] for row in rows))
    shapes = {row["number"]: row["shape"] for row in reversed(rows)}
    for axes, work in zip(figure.subplots(1, 2, sharey=True), FLOORS, strict=True):
        for row in (row for row in rows if row["work"] == work):
            index = cells.index(row["cell"])
            place = row["number"] + (index - (len(cells) - 1) / 2) * 0.09
            style = {"marker": "o", "label": row["cell"]} if row["cores"] == 1 else {"marker": "x"}
            axes.plot(place, fastest_peer(row)[1], color=f"C{index}", linestyle="", **style)
        axes.axhline(1, color="black", linewidth=0.8)
        axes.set(title=work, yscale="log", xlabel="B, T, D, H")
        axes.set_xticks(list(shapes), ["{}, {}\n{}, {}".format(*shape) for shape in shapes.values()])
        axes.set_yticks(ticks := [1, 1.5, 2, 3, 5, 10, 20], [f"{tick}x" for tick in ticks])
        axes.minorticks_off()
        axes.grid(axis="y", alpha=0.3)
    figure.axes[0].set_ylabel("fastest peer's time over ours")
    handles = {handle.get_label(): handle for handle in figure.axes[0].get_legend_handles_labels()[0]}
    figure.legend(handles.values(), handles, loc="outside right center", title="● one core\n× two", frameon=False)
    figure.savefig(path, dpi=110)
