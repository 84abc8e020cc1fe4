"""The two pictures. Each draws on `ax` or on a new figure, saves it if given a `path`, and returns the axes."""

from collections.abc import Mapping
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from rnngen.plot.probe import gradient_sizes
from rnngen.training import History
from rnngen.training.weights import FilePath

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 60  # in the smoothed training loss


def learning_curve(history: History, path: FilePath | None = None, *, ax: "Axes | None" = None) -> "Axes":
    """The loss against the epoch: of each batch, of training smoothed, and of validation."""
    losses = np.array(history.batch_loss)
    if not len(losses):
        raise ValueError("this history has no updates to draw")
    ax = ax or _new_axes()
    ends = [0, *history.epoch_ends]
    if len(ends) > 1:  # an epoch that was cut short is taken to be as long as the one before
        ends.append(2 * ends[-1] - ends[-2])
    updates = np.arange(len(losses))
    when = np.interp(updates, ends, range(len(ends))) if history.epoch_ends else updates
    ax.plot(when, losses, color="C0", alpha=0.25, linewidth=0.7, label="each batch")
    spans = np.array_split(updates, min(len(losses), _MOST_POINTS))
    ax.plot([when[span].mean() for span in spans], [losses[span].mean() for span in spans], "C0", label="training")
    if (best := history.best_epoch) is not None:
        validation = history.validation_loss
        ax.plot(range(1, len(validation) + 1), validation, "C1.-", label="validation")
        label = f"best: {validation[best]:.4g}, after epoch {best + 1}"
        ax.plot(best + 1, validation[best], "C1o", markersize=10, fillstyle="none", label=label)
    if 0 < 20 * min([losses.min(), *history.validation_loss]) < losses.max():
        ax.set_yscale("log")
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="epoch" if history.epoch_ends else "update", ylabel=f"mean loss per {history.per}")
    return _finish(ax, "Learning curve", path)


def gradient_flow(
    model: ModuleType,
    path: FilePath | None = None,
    *,
    params: Mapping[str, Any] | None = None,
    data: Mapping[str, Any] | None = None,
    steps: int = 100,
    seed: int = 0,
    label: str | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """`gradient_sizes` against the number of steps back. To compare models, pass the same `ax` for each."""
    sizes = gradient_sizes(model, params, data, steps=steps, seed=seed)
    drawable = np.isfinite(sizes) & (sizes > 0)
    label = label or model.spec.name.lstrip("_")  # a legend hides what starts with an underscore
    if not drawable.all():
        label += f" ({'not finite' if not np.isfinite(sizes).all() else 'zero'} where not drawn)"
    ax = ax or _new_axes()
    ax.plot(np.where(drawable, sizes, np.nan), ".-", markersize=2.5, label=label)
    ax.locator_params(axis="x", integer=True)
    ax.set(xlabel="steps back from the last output", ylabel="norm of the gradient", yscale="log")
    return _finish(ax, "How far back the gradient reaches", path)


def _new_axes() -> "Axes":
    try:
        from matplotlib import pyplot
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError("rnngen.plot needs matplotlib: pip install matplotlib", name=error.name) from error
    return pyplot.subplots(figsize=(7, 4.2), dpi=130, layout="constrained")[1]


def _finish(ax: "Axes", title: str, path: FilePath | None) -> "Axes":
    ax.set_title(title)
    ax.grid(alpha=0.3)
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(frameon=False)
    if path is not None:
        ax.figure.figure.savefig(path)  # the second `figure` leads out of a subfigure
    return ax
