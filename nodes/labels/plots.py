"""The papers' plots: Kazemi and Sullivan's figure 5, and figure 6 of Setia et al."""

import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from nodes.labels.evaluate import Trial
from nodes.labels.pcp import LIMIT, PARTS, share, stick_errors


def plotted(done: Sequence[Trial], kind: str) -> bytes:
    """Both plots side by side, as a file of `kind`: png, svg or pdf."""
    figure = Figure(figsize=(11, 4.2), layout="constrained")
    for axes, draw in zip(figure.subplots(1, 2), (_ranks, _curves), strict=True):
        draw(axes, done)
        axes.set_ylim(0, 1.01)
        axes.grid(alpha=0.3)
        axes.legend(loc="lower right")
    file = io.BytesIO()
    figure.savefig(file, format=kind)
    return file.getvalue()


def _ranks(axes: Axes, done: Sequence[Trial]) -> None:
    ranks = np.array([trial.ranks for trial in done])
    places = np.arange(1, ranks.max(initial=10, where=np.isfinite(ranks)) + 1)
    for column, label in zip(ranks.T, ("unranked", "result"), strict=True):
        within = np.searchsorted(np.sort(column), places, side="right") / len(column)
        axes.step(places, within, where="post", label=label)
    axes.set(xscale="log", xlabel="rank", ylabel="share of people")
    axes.set_title("A perfect pose is among the candidates up to this rank")


def _curves(axes: Axes, done: Sequence[Trial]) -> None:
    off = np.array([stick_errors(trial.person, trial.pose) for trial in done])
    limits = np.linspace(0.1, LIMIT, 41)
    for name, rows in ({"all": slice(None)} | PARTS).items():
        if not np.isnan(each := off[:, rows].ravel()).all():
            width = 3.0 if name == "all" else 1.0
            axes.plot(limits, [share(each, limit) for limit in limits], label=name, lw=width)
    axes.set(xlabel="error allowed, in part lengths", ylabel="PCP", title="Correct parts")
