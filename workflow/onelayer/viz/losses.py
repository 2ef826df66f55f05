"""The three losses side by side, and what each makes of a noisy curve with outliers."""

import numpy as np
import pandas as pd

from onelayer.solvers.design import Design, Loss, Readout
from onelayer.solvers.epsilon.loss import EpsilonLoss, compute_insensitive_loss
from onelayer.solvers.minmax.loss import MinMaxLoss
from onelayer.solvers.ridge.squared import SquaredLoss
from onelayer.viz.style import GRAY, FigureContext, FigureWithTable, get_series_style

EPSILON = 0.2
EXAMPLE_LOSSES: dict[str, tuple[Loss, float]] = {
    "Least squares": (SquaredLoss(), 0.05),
    "Min-max": (MinMaxLoss(), 0.002),
    "ε-insensitive": (EpsilonLoss(EPSILON, expansion=True), 0.05),
}


def plot_losses(context: FigureContext) -> FigureWithTable:
    figure, axes = context.create_figure(
        "Three losses on one set of Gaussian basis functions", rows=2, columns=3, height=0.9
    )
    r = np.linspace(-1, 1, 201)
    shapes = {
        "Σ r²": r**2,
        "max r²: only the worst trial counts": r**2,
        "Σ max(0, |r| − ε)": compute_insensitive_loss(r, EPSILON),
    }
    for index, (title, shape) in enumerate(shapes.items()):
        axes[index].plot(r, shape, color=get_series_style(index)["color"])
        axes[index].set(
            title=title, xlabel="Residual r", ylabel="Loss", ylim=(-0.03, 1), xticks=[-1, 0, 1]
        )

    rng = np.random.default_rng(0)
    x = np.linspace(-3, 3, 70)
    truth = np.sinc(x) * 2
    desired = truth + rng.normal(0, 0.12, len(x))
    desired[[9, 24, 50, 61]] += [2.0, 1.8, -1.7, 1.9]
    features = np.exp(-0.5 * ((x[:, None] - np.linspace(-3, 3, 15)) / 0.45) ** 2)
    design = Design(features)
    table = pd.DataFrame({"x": x, "desired": desired, "truth": truth})
    for index, (name, (loss, lambda2)) in enumerate(EXAMPLE_LOSSES.items()):
        solution = next(loss.solve_path(design, desired[:, None], np.ones(len(x)), [lambda2]))
        table[name] = fit = Readout.from_solution(design, solution).solution.compute_outputs(
            features
        )[:, 0]
        ax, color = axes[3 + index], get_series_style(index)["color"]
        ax.plot(x, desired, ".", color="black", markersize=3)
        ax.plot(x, truth, ":", color=GRAY, label="true curve")
        ax.plot(x, fit, color=color, label="fit")
        if isinstance(loss, EpsilonLoss):
            table["support_vector"] = support = np.asarray(solution.dual)[:, 0] != 0
            ax.fill_between(
                x,
                fit - EPSILON,
                fit + EPSILON,
                color=color,
                alpha=0.2,
                linewidth=0,
                label="ε-tube",
            )
            ax.scatter(
                x[support],
                desired[support],
                36,
                facecolors="none",
                edgecolors=color,
                label="support vectors",
            )
        ax.set(title=name, xlabel="x", ylabel="Desired response d", ylim=(-2.3, 4.0))
        ax.legend(loc="upper center", ncols=2)
    return figure, table
