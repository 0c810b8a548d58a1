"""A finite Markov decision process, and the checks on the tables that go with one."""

from copy import copy
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse

from aftercast.errors import InputError

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Matrix: TypeAlias = "sparse.csr_array[np.float64]"

# Probabilities that were once float32 still pass; all are then normalised in float64.
_SUM_TOLERANCE = 1e-6


class MDP:
    """A decision process with S states and A actions.

    Args:
        transitions: Probabilities of the next state, shaped (S, A, S). A SciPy sparse matrix may
            also be shaped (S·A, S), with the pair (s, a) in row s·A + a.
        rewards: The expected reward of each pair, (S, A).
        initial: Probabilities of the first state, (S,).
        discount: From 0 to 1. At 1, episodes must end or settle in states that pay nothing.
        terminal: The probability that the episode ends after each pair, (S, A). It and the
            pair's transitions sum to 1.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: ArrayLike,
        initial: ArrayLike,
        discount: float,
        terminal: ArrayLike | None = None,
    ) -> None:
        self.rewards = table("rewards", rewards)
        if self.rewards.ndim != 2 or not self.rewards.size:
            raise InputError(f"rewards must be shaped (states, actions), not {self.rewards.shape}.")
        self.shape = states, actions = self.rewards.shape
        self.initial = distribution("initial", initial, (states,))
        if not 0 <= discount <= 1:
            raise InputError(f"discount must be from 0 to 1, not {discount}.")
        self.discount = float(discount)

        ending = np.zeros(self.shape) if terminal is None else terminal
        ending = non_negative("terminal", ending, self.shape)
        successors = _by_pair(transitions, states, actions)
        totals = successors.sum(axis=1).reshape(self.shape) + ending
        _require_unit_sums("transitions" if terminal is None else "transitions + terminal", totals)
        successors.data /= np.repeat(totals, np.diff(successors.indptr))
        self.terminal = ending / totals
        self.successors = successors  # (S·A, S), sparse however the transitions were given

    @property
    def transitions(self) -> Floats:
        """The transitions as a dense (S, A, S) array. For a large process, use `successors`."""
        return self.successors.toarray().reshape(*self.shape, -1)

    def with_rewards(self, rewards: ArrayLike) -> Self:
        """The same process with other rewards."""
        other = copy(self)
        other.rewards = table("rewards", rewards, self.shape)
        return other

    def future(self, values: Floats) -> Floats:
        """The discounted value of each pair's next state: (..., S) to (..., S, A)."""
        return self.discount * self.expected(values)

    def expected(self, values: Floats) -> Floats:
        """The same, undiscounted."""
        return np.asarray(self.successors @ values.T).T.reshape(*values.shape, -1)

    def checked_policy(self, name: str, policy: ArrayLike) -> Floats:
        """The policy as (S, A) probabilities.

        A state whose actions all do the same, such as an absorbing one, may have a row of zeros.
        """
        policy = table(name, policy, self.shape)
        actions = self.shape[1]
        for state in np.flatnonzero(~policy.any(axis=1)):
            rows = state * actions + np.arange(actions)
            differences = self.successors[rows] - self.successors[np.roll(rows, 1)]
            if not differences.count_nonzero() and not np.ptp(self.rewards[state]):
                policy[state] = 1 / actions
        return distribution(name, policy, self.shape)


def table(name: str, values: ArrayLike, shape: tuple[int, ...] | None = None) -> Floats:
    """A finite float64 copy of the values."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be an array of numbers: {error}") from error
    if shape is not None and array.shape != shape:
        raise InputError(f"{name} must be shaped {shape}, not {array.shape}.")
    if (bad := ~np.isfinite(array)).any():
        raise InputError(f"{place(name, bad)} is {array[bad][0]}, but must be finite.")
    return array


def non_negative(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    array = table(name, values, shape)
    if (bad := array < 0).any():
        raise InputError(f"{place(name, bad)} is {array[bad][0]:g}, but must not be negative.")
    return array


def distribution(name: str, values: ArrayLike, shape: tuple[int, ...]) -> Floats:
    """Probabilities over the last axis."""
    array = non_negative(name, values, shape)
    _require_unit_sums(name, array.sum(axis=-1))
    return normalize(array)


def normalize(weights: Floats) -> Floats:
    total: Floats = weights.sum(axis=-1, keepdims=True)
    return weights / total


def place(name: str, bad: Mask) -> str:
    """The first bad entry, such as `rewards[3, 1]`."""
    return f"{name}{np.argwhere(bad)[0].tolist() or ''}"


def _require_unit_sums(name: str, totals: Floats) -> None:
    if (bad := np.abs(totals - 1) > _SUM_TOLERANCE).any():
        raise InputError(
            f"Probabilities must sum to 1, but those of {place(name, bad)} "
            f"sum to {totals[bad][0]:.7g}."
        )


def _by_pair(transitions: Any, states: int, actions: int) -> Matrix:
    cube, flat = (states, actions, states), (states * actions, states)
    if not sparse.issparse(transitions):
        return sparse.csr_array(non_negative("transitions", transitions, cube).reshape(flat))
    given: Any = transitions
    if given.shape not in (cube, flat):
        raise InputError(f"Sparse transitions must be shaped {cube} or {flat}, not {given.shape}.")
    matrix = sparse.csr_array(given.reshape(flat), dtype=np.float64, copy=True)
    if not (matrix.data >= 0).all():
        raise InputError("transitions must not be negative or NaN.")
    matrix.eliminate_zeros()
    return matrix
