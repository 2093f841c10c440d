"""The chart of docs/benchmarks.md: the comparisons that have the most contenders."""

from matplotlib.figure import Figure


def draw(rows, path):
    works = [row["cells"][0] for row in rows if "rates" in row]
    headline = {work for work in works if works.count(work) > 3 and not work.startswith("write")}
    panels = {}
    for row in rows:
        work, ours, baseline, theirs, _ = row["cells"]
        if work in headline and not baseline.startswith("our "):
            bars = panels.setdefault(work, {"npy2tfrec": (row["rates"][0], ours)})
            bars[baseline.replace("`", "")] = (row["rates"][1], theirs)
    figure = Figure((13, 2.1 * -(-len(panels) // 2)), dpi=100, layout="constrained")
    ordered = sorted(panels.items(), key=lambda panel: "convert" not in panel[0])
    for number, (work, bars) in enumerate(ordered, 1):
        axes = figure.add_subplot(-(-len(panels) // 2), 2, number)
        bars = dict(sorted(bars.items(), key=lambda bar: bar[1]))
        rates, labels = zip(*bars.values(), strict=True)
        drawn = axes.barh(list(bars), rates, color=["#1f77b4" if name == "npy2tfrec" else "#b8b8b8" for name in bars])
        axes.bar_label(drawn, labels, padding=3, fontsize=8)
        axes.set_title(work.partition(" (shuffle")[0], loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, 1.3 * max(rates)))
        axes.tick_params(labelsize=8, length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path)
