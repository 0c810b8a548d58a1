"""Fitted Q evaluation by counting, where observations recur: one linear system."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import splu

from aftercast.evaluation.evidence import Evidence, Floats
from aftercast.evaluation.model import Model, Values
from aftercast.training.units import logged_returns

# An action missing from this many visits is one that the logger does not take there.
WELL_VISITED = 100


def exact_model(
    evidence: Evidence, actions: NDArray[np.int32], choices: Floats, propensity: Floats | None
) -> Model:
    """Within a pair, rows count by 1 / propensity, which undoes causes that only the logger saw."""
    assert evidence.states is not None
    count, width = evidence.states.max() + 1, choices.shape[1]
    state, following = evidence.states[: len(evidence)], evidence.states[evidence.arrival]
    pair, usable = state * width + actions, evidence.weight
    policy = np.zeros((count, width))
    np.add.at(policy, evidence.states, choices)  # a rule may draw its actions at random
    policy /= policy.sum(1, keepdims=True)

    def shares(cell: NDArray[np.int64], weights: Floats) -> Floats:
        return np.asarray(weights / np.bincount(cell, weights)[cell].clip(1e-300))

    def means(cell: NDArray[np.int64], share: Floats, values: Floats) -> Floats:
        return np.asarray(np.bincount(cell, share * values)[cell], float)

    in_state = shares(state, usable)
    in_pair = shares(pair, usable if propensity is None else usable / propensity)
    seen = np.bincount(pair, usable, count * width).reshape(count, width).astype(float)
    noisy = any(
        not np.allclose(means(pair, in_pair, x) * usable, x * usable, rtol=1e-9, atol=0)
        for x in (evidence.reward, evidence.carry * (1 + following))
    )
    # A thinly seen pair leans towards what the logger got from the same state; more so if it was
    # seldom seen to leave. The floor lets every loop leak, so that discount 1 has a solution.
    leaves = usable * ((following != state) | (evidence.carry == 0))
    exits = np.bincount(pair, leaves, count * width).reshape(count, width)
    leaning = np.where(noisy | (seen == 0), 1 / ((1 + seen) * (1 + exits / 2)), 1e-10)
    leaned = np.sum(policy * leaning, 1)
    own, borrowed = (policy * (1 - leaning)).ravel()[pair] * in_pair, leaned[state] * in_state
    share = own + borrowed

    flow = sparse.csc_array((share * evidence.carry, (state, following)), (count, count))
    system = splu(sparse.eye_array(int(count), format="csc") * (1 + 1e-14) - flow)
    visited = seen.sum(1)
    typical = logged_returns(evidence.logs, evidence.discount).mean()
    value = system.solve(
        np.where(visited, np.bincount(state, share * evidence.reward, count), typical)
    )
    occupancy = system.solve(np.bincount(state, evidence.start, count), "T")  # type: ignore[call-overload, unused-ignore]

    target = evidence.reward + evidence.carry * value[following]
    of_pair, of_state = means(pair, in_pair, target), means(state, in_state, target)
    blend = np.divide(borrowed, share, out=np.zeros(len(share)), where=share > 0)
    values = Values(value[state], of_pair + blend * (of_state - of_pair), value[following])

    def variance(mean: Floats, cells: Floats) -> float:
        freedom = max(usable.sum() - np.count_nonzero(cells), 1)
        return float(np.sum(usable * (target - mean) ** 2) / freedom)

    # What the action explains of the targets' variance is the size of a typical advantage.
    one_step = variance(of_state, visited)
    explained = one_step - variance(of_pair, seen)
    shunned = np.sum(policy * (seen == 0), 1) * (visited >= WELL_VISITED)
    doubt = np.sqrt(max(explained, 0)) * leaned + np.sqrt(one_step) * shunned
    # A state that was only ever arrived at has no row, so its doubt is spread over the others.
    stranded = evidence.spread * occupancy[visited == 0].sum() / occupancy.sum()
    return Model(
        fitted=values,
        balanced=values,
        weights=occupancy[state] * share,
        visits=occupancy[state] * in_state,
        doubt=doubt[state] + stranded,
        solved=bool(occupancy.sum() < 1e6 * evidence.start.sum()),
    )
