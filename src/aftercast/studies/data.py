"""Appendix F's datasets, and the measures that the figures share."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from aftercast import tabular
from aftercast.tabular import MDP, Estimate, Solution
from aftercast.tabular.mdp import Floats

Result = dict[str, Any]


def uniform(world: MDP) -> Floats:
    return np.full(world.shape, 1 / world.shape[1])


def dataset(
    world: MDP,
    episodes: int,
    length: int,
    seed: int,
    policy: Floats | None = None,
    unseen: ArrayLike = 0.0,
) -> Estimate:
    """What a learner sees of the world after some episodes, by default of a random policy."""
    steps = tabular.sample(
        world, uniform(world) if policy is None else policy, episodes, length, seed
    )
    return tabular.estimate(steps, world.shape, world.discount, unseen)


def seeds(seed: int, count: int) -> list[int]:
    """The seed itself, whose dataset is pictured, and others that show how typical it is."""
    return [seed, *np.random.default_rng(seed).integers(2**31, size=count - 1).tolist()]


def same_action(first: Solution, second: Solution, data: Estimate) -> float:
    """The share of visited states in which two policies have the same likeliest action."""
    same = first.policy.argmax(axis=1) == second.policy.argmax(axis=1)
    return float(same[data.counts.any(axis=1)].mean())


def all_converged(solutions: Iterable[Solution]) -> bool:
    return all(solution.converged for solution in solutions)


def sweep(
    method: str,
    coefficients: Sequence[float],
    runs: Sequence[tuple[Estimate, Solution, list[Solution]]],
) -> Result:
    """Agreement with one-step RL. A run is a dataset, its one-step policy and one rival a λ."""
    same = [
        [same_action(reference, rival, data) for rival in rivals]
        for data, reference, rivals in runs
    ]
    mean = np.mean(same, axis=0)
    best = [f"{coefficient:.3g}" for coefficient in np.array(coefficients)[mean == mean.max()]]
    return {
        "summary": f"{method} agrees most with one-step RL at λ = {', '.join(best)}, in "
        f"{mean.max():.0%} of states (mean of {len(runs)} datasets)",
        "converged": all_converged(
            s for _, reference, rivals in runs for s in (reference, *rivals)
        ),
        "method": method,
        "coefficients": list(coefficients),
        "agreement": same,
        "mean": mean.tolist(),
        "deviation": np.std(same, axis=0).tolist(),
    }
