"""Draws the ratios as bars."""

from matplotlib.figure import Figure

AHEAD, BEHIND = "#2a7f62", "#c8553d"
LONGEST_BAR = 3


def draw(rows, title, path):
    """Each row is a name, a ratio and its peer."""
    names, ratios, peers = zip(*rows, strict=True)
    figure = Figure((9, 1 + 0.24 * len(rows)), layout="tight")
    axes = figure.subplots()
    lengths = [min(ratio, LONGEST_BAR) for ratio in ratios]
    axes.barh(names, lengths, color=[AHEAD if round(r, 2) >= 1 else BEHIND for r in ratios])
    for row, (length, ratio, peer) in enumerate(zip(lengths, ratios, peers, strict=True)):
        axes.text(max(length, 1) + 0.04, row, f"{ratio:.2f}  {peer}", size=8, va="center")
    axes.axvline(1, color="black", linewidth=0.8, zorder=0)
    axes.set(
        xlim=(0, LONGEST_BAR + 0.8), ylim=(len(rows) - 0.4, -0.6), xticks=range(LONGEST_BAR + 1)
    )
    axes.set_xlabel("The peer's time over Tilewright's: past 1, Tilewright is faster")
    axes.tick_params("y", labelsize=9, length=0)
    axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, size=10)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
