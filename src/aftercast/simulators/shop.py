"""An ice-cream shop. Each morning someone decides how many tubs to order.

Warm days and weekends sell more. A third of the unsold tubs melt overnight, and on Sunday night
the rest are thrown away. The manager tops up to about the same level, whatever the weather.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

DAYS = ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun")
ORDERS = np.array([0, 15, 30, 45])
PRICE, COST = 5.0, 3.0

Rule = Callable[[pl.DataFrame], NDArray[Any]]


def manager(rows: pl.DataFrame) -> NDArray[np.float64]:
    """The chance of each order."""
    miss = (rows["stock"].to_numpy()[:, None] + ORDERS - 25) / 15
    habit = np.exp(-(miss**2) / 2) + 0.1
    return np.asarray(habit / habit.sum(1, keepdims=True))


def simulate(weeks: int, seed: int, rule: Rule | None = None) -> pl.DataFrame:
    """One row a day, under `rule` or else the manager."""
    rng, stock, days = np.random.default_rng(seed), np.zeros(weeks, int), []
    for day in DAYS:
        forecast = rng.uniform(10, 35, weeks).round(1)
        rows = pl.DataFrame({"week": np.arange(weeks), "day": day, "forecast": forecast})
        rows = rows.with_columns(stock=stock)
        chances = manager(rows)
        choice = (chances.cumsum(1)[:, :-1] < rng.random((weeks, 1))).sum(1)
        order = ORDERS[choice] if rule is None else rule(rows)
        demand = rng.poisson((forecast - 8) * (2.0 if day in DAYS[5:] else 1.2))
        sold = np.minimum(demand, stock + order)
        stock = (stock + order - sold) * 2 // 3
        rows = rows.with_columns(order=order, profit=PRICE * sold - COST * order)
        if rule is None:
            rows = rows.with_columns(chance=chances[np.arange(weeks), choice].round(4))
        days.append(rows)
    return pl.concat(days).sort("week", maintain_order=True)


def weekly_profit(rule: Rule | None = None, weeks: int = 20_000) -> float:
    """The true mean, on weeks that no log holds."""
    return float(simulate(weeks, 1_000_003, rule)["profit"].sum()) / weeks
