"""Deterministic gridworlds, and the four of the paper."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from aftercast.errors import InputError
from aftercast.tabular.mdp import MDP, table

# Each action's change of (row, column), in the order of the actions.
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1), "stay": (0, 0)}

# The reward of most cells, and the exceptions.
_PAPER: dict[str, tuple[float, dict[tuple[int, int], float]]] = {
    "corner": (0, {(4, 4): 1}),
    "detour": (2, {(0, 1): 1, (0, 2): 1, (0, 3): 1, (0, 4): 3.5}),
    "faint": (0, {(0, 4): 0.01}),
    "trap": (0, {(0, 4): 1, (1, 4): -10}),
}


def gridworld(rewards: ArrayLike, start: tuple[int, int] = (0, 0), discount: float = 0.95) -> MDP:
    """An endless walk on a grid of rewards, where each step pays for the cell that it starts in.

    States count the cells row by row. A move into a wall stays put.
    """
    grid = table("rewards", rewards)
    if grid.ndim != 2 or start not in np.ndindex(grid.shape):
        raise InputError(f"rewards must be a grid of rows and columns that holds the cell {start}.")
    moved = np.indices(grid.shape).reshape(2, -1, 1) + np.array(list(MOVES.values())).T[:, None]
    following = np.ravel_multi_index(tuple(moved), grid.shape, mode="clip").ravel()
    initial = np.zeros(grid.shape)
    initial[start] = 1
    return MDP(
        sparse.eye_array(grid.size, format="csr")[following],
        np.repeat(grid.reshape(-1, 1), len(MOVES), axis=1),
        initial.ravel(),
        discount,
    )


def paper_gridworld(name: str) -> MDP:
    """`corner`, `detour` and `faint` are Figure 2's, from left to right; `trap` is Figure 3's."""
    if name not in _PAPER:
        raise InputError(f"There is no gridworld {name!r}. Choose from {', '.join(_PAPER)}.")
    usual, exceptions = _PAPER[name]
    return gridworld([[exceptions.get((row, col), usual) for col in range(5)] for row in range(5)])
