"""Draws the times of a search over two of its names."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tilewright._units import duration

if TYPE_CHECKING:
    from tilewright._tuning.autotune import Trial


def draw(
    path: str | os.PathLike[str],
    title: str,
    trials: Sequence["Trial"],
    rows: str,
    columns: str | None,
) -> None:
    try:
        from matplotlib.colors import LogNorm
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("a heat map needs Matplotlib: pip install 'tilewright[plot]'") from None

    places = [(str(t.setting[rows]), str(t.setting[columns]) if columns else "") for t in trials]
    downs, acrosses = (list(dict.fromkeys(labels)) for labels in zip(*places, strict=True))
    times = np.full((len(downs), len(acrosses)), np.nan)
    for trial, (down, across) in zip(trials, places, strict=True):
        cell = downs.index(down), acrosses.index(across)
        times[cell] = np.fmin(times[cell], trial.seconds or np.nan)

    label_inches = 0.08 * max(map(len, downs))
    figure = Figure(
        (1.5 + label_inches + 1.1 * len(acrosses), 1.3 + 0.5 * len(downs)), layout="tight"
    )
    axes = figure.subplots()
    # A scale of at least two to one keeps noise from looking like a difference.
    scale = LogNorm(np.nanmin(times), max(np.nanmax(times), 2 * np.nanmin(times)))
    axes.imshow(times, "viridis_r", scale, aspect="auto")
    for (y, x), seconds in np.ndenumerate(times):
        axes.text(
            x,
            y,
            "skipped" if np.isnan(seconds) else duration(seconds),
            color="white" if not np.isnan(seconds) and scale(seconds) > 0.45 else "black",
            weight="bold" if seconds == scale.vmin else "normal",
            ha="center",
            va="center",
        )
    axes.set_xticks(range(len(acrosses)), acrosses)
    axes.set_yticks(range(len(downs)), downs)
    axes.set(title=title, xlabel=columns, ylabel=rows)
    figure.savefig(path)
