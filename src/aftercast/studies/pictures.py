"""The figures, drawn from their measurements."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import TwoSlopeNorm
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from aftercast.studies.data import Result
from aftercast.tabular import MOVES

_BLUE, _ORANGE, _GREY = "#1f6fb4", "#e8820c", "#777777"


def equivalence(result: Result) -> Figure:
    figure = Figure((10.5, 4.6), layout="constrained")
    columns = figure.subplots(2, 3, height_ratios=[1, 3.5]).T
    for (bars, points), (name, setting) in zip(columns, result["settings"].items(), strict=True):
        returns = setting["returns"]
        drawn = bars.barh(list(returns), list(returns.values()), color=[_BLUE, _BLUE, _ORANGE])
        bars.bar_label(drawn, fmt="%.3g", padding=3)
        bars.margins(x=0.22)
        bars.set(title=name, xlabel="expected return")
        actor, critic, none = (
            np.ravel(setting["policies"][m]) for m in ("actor", "critic", "none")
        )
        scores = setting["r_squared"]
        points.axline((0, 0), slope=1, color=_GREY, linewidth=1)
        points.plot(
            actor, critic, "o", color=_BLUE, alpha=0.6, label=f"critic, R² = {scores['critic']:.4f}"
        )
        points.plot(actor, none, "x", color=_ORANGE, label=f"none, R² = {scores['none']:.2f}")
        points.set(xlabel="π(a | s), actor-regularised", xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))
        points.legend(loc="lower right", bbox_to_anchor=(1, 0.08), fontsize="small")
    columns[0][0].set_ylabel("regularised")
    columns[0][1].set_ylabel("π(a | s), other regularisation")
    return figure


def policies(result: Result) -> Figure:
    count = len(result["policies"])
    rows, columns = (1, count) if count < 5 else (2, count // 2)
    figure = Figure((2.7 * columns, 2.9 * rows), layout="constrained")
    panels = figure.subplots(rows, columns, squeeze=False).flat
    for axes, (name, policy) in zip(panels, result["policies"].items(), strict=True):
        _grid(axes, result["rewards"], result["blue_box"], policy)
        axes.set_title(name, fontsize="medium")
    return figure


def histogram(result: Result) -> Figure:
    figure = Figure((5.5, 3.3), layout="constrained")
    axes = figure.subplots()
    names, shares = zip(*result["similarity"].items(), strict=True)
    axes.hist(shares, bins=10, range=(0, 1), color=[_BLUE, "#9cc7e8", _ORANGE], label=names)
    axes.axvline(result["chance"], color=_GREY, linestyle="--", label="chance")
    axes.set(xlabel="share of CQL's suboptimal actions that the method also takes", ylabel="MDPs")
    axes.legend()
    return figure


def sweep(result: Result) -> Figure:
    figure = Figure((5.5, 3.3), layout="constrained")
    axes = figure.subplots()
    coefficients, mean = result["coefficients"], np.array(result["mean"])
    low, high = mean - result["deviation"], mean + result["deviation"]
    axes.semilogx(
        coefficients, mean, "o-", color=_BLUE, label=f"mean of {len(result['agreement'])} datasets"
    )
    axes.fill_between(
        coefficients, low, high, color=_BLUE, alpha=0.2, linewidth=0, label="standard deviation"
    )
    axes.set(
        xlabel=f"{result['method']}: λ",
        ylabel="share of states acting as one-step RL",
        ylim=(0, 1.05),
    )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    return figure


def values(result: Result) -> Figure:
    figure = Figure((2.7 * len(result["logs"]) + 0.5, 4.8), layout="constrained")
    panels = figure.subplots(2, len(result["logs"]), squeeze=False, sharex=True, sharey="col")
    for column, each in zip(panels.T, result["logs"], strict=True):
        for axes, (learner, runs) in zip(column, each["learners"].items(), strict=True):
            _band(axes, runs, "predicted", _ORANGE, "predicted")
            _band(axes, runs, "actual", _BLUE, "actual")
            axes.axvline(runs[0]["improving_from"], color=_GREY, linestyle=":")
            axes.set_ylabel(f"{learner}: discounted return" if axes in panels[:, 0] else "")
        column[0].set_title(each["name"], fontsize="medium", parse_math=False)
    panels[0, 0].legend(fontsize="small")
    figure.supxlabel("updates (the actor only clones before the dotted line)", fontsize="medium")
    return figure


def action_errors(result: Result) -> Figure:
    figure = Figure((2.7 * len(result["logs"]) + 0.5, 2.9), layout="constrained")
    (panels,) = figure.subplots(1, len(result["logs"]), squeeze=False)
    for axes, each in zip(panels, result["logs"], strict=True):
        runs, rivals = (each["learners"][name] for name in ("CQL", "One-step RL"))
        _band(axes, runs, "error", _BLUE, "CQL", after=runs[0]["improving_from"])
        last = np.mean([run["error"][-1] for run in rivals])
        axes.axhline(last, color=_ORANGE, linestyle="--", label="one-step RL, at its end")
        axes.set_ylim(bottom=0, top=1.15 * axes.get_ylim()[1])
        axes.set_title(each["name"], fontsize="medium", parse_math=False)
    panels[0].set_ylabel("mean squared action error")
    panels[0].legend(fontsize="small")
    figure.supxlabel("updates, from the end of the warm start", fontsize="medium")
    return figure


def _band(
    axes: Axes, runs: list[Result], name: str, color: str, label: str, after: int = 0
) -> None:
    """The mean over seeds, and their standard deviation."""
    steps = np.array(runs[0]["steps"])
    steps, curves = steps[steps >= after], np.array([r[name] for r in runs])[:, steps >= after]
    mean, deviation = curves.mean(0), curves.std(0)
    axes.plot(steps, mean, color=color, label=label)
    axes.fill_between(steps, mean - deviation, mean + deviation, color=color, alpha=0.2, lw=0)


def _grid(
    axes: Axes, rewards: list[list[float]], box: list[int], policy: list[list[float]]
) -> None:
    """The rewards, and an arrow for each likeliest action that leaves its cell."""
    grid, moves = np.array(rewards), list(MOVES.values())
    axes.imshow(grid, cmap="PiYG", norm=TwoSlopeNorm(0, grid.min(), grid.max()), alpha=0.6)
    for (row, column), action in zip(
        np.ndindex(grid.shape), np.argmax(policy, axis=1), strict=True
    ):
        down, right = moves[action]
        if grid[row, column]:
            axes.text(column - 0.45, row + 0.42, f"{grid[row, column]:+g}", fontsize="x-small")
        if (down or right) and (row + down, column + right) in np.ndindex(grid.shape):
            tail, head = (column - right / 3, row - down / 3), (column + right / 3, row + down / 3)
            axes.annotate("", head, tail, arrowprops={"arrowstyle": "-|>", "color": "black"})
    row, column = divmod(box[0], grid.shape[1])
    outline = Rectangle(
        (column - 0.5, row - 0.5), len(box), 1, fill=False, color=_BLUE, linewidth=2.5
    )
    axes.add_patch(outline).set(clip_on=False, zorder=3)
    axes.set(xticks=[], yticks=[])
