"""The chart of the README: a shuffled epoch of each kind of data, and one conversion, against every peer."""

from matplotlib.figure import Figure

UNITS = {"k": 1e3, "M": 1e6}


def rate_of(text):
    """Return the number that a text such as "1.2M rows/s" stands for."""
    number = text.removesuffix(" rows/s")
    return float(number[:-1]) * UNITS[number[-1]]


def plain(text):
    return text.partition(" (shuffle")[0].replace("`", "")


def draw(results, path):
    epochs = [row for row in results["peers"] if row[0].startswith("epoch")]
    panels = {}
    for work, ours, baseline, theirs, _ in [*epochs, *results["convert_int8"]]:
        if not baseline.startswith("our "):
            title = plain(work).replace("epoch to NumPy, ", "Epoch of ").replace("convert", "Convert")
            panels.setdefault(title, {"npy2tfrec": ours})[plain(baseline)] = theirs
    figure = Figure((13, 4.2), dpi=100, layout="constrained")
    figure.suptitle("Rows a second on two cores. Longer is better.", x=0.005, ha="left", fontsize=11)
    for number, (title, bars) in enumerate(panels.items(), 1):
        axes = figure.add_subplot(2, 3, number)
        names = sorted(bars, key=lambda name: rate_of(bars[name]))
        rates = [rate_of(bars[name]) for name in names]
        drawn = axes.barh(names, rates, color=["#1f77b4" if name == "npy2tfrec" else "#b8b8b8" for name in names])
        axes.bar_label(drawn, [bars[name].removesuffix(" rows/s") for name in names], padding=3, fontsize=8)
        axes.set_title(title, loc="right", fontsize=9)
        axes.set(xticks=[], xlim=(0, 1.25 * max(rates)))
        axes.tick_params(labelsize=8, length=0)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    figure.savefig(path)
