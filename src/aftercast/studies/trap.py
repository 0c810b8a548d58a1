"""Figures 3, 4, 5 and 9: one-step RL and CQL, on grids with a good cell and a very bad one."""

from collections import defaultdict
from collections.abc import Callable

import numpy as np

from aftercast import tabular
from aftercast.studies.data import Result, all_converged, dataset, seeds, sweep, uniform
from aftercast.tabular import MDP, Estimate, Solution
from aftercast.tabular.mdp import Floats

_EPISODES, _LENGTH = 10, 100
_GRID = (5, 5)
_BLUE_BOX = [1, 2, 3]  # The cells between the start and the good cell.
_REPEATS = 20
_ONE_STEP, _CQL = "One-step RL", "CQL (λ = 10)"
_ACTOR, _CRITIC = "Actor-regularised classifier", "Critic-regularised classifier"

Methods = Callable[[MDP, Floats], dict[str, Solution]]


def figure_3(seed: int) -> Result:
    def methods(mdp: MDP, behavior: Floats) -> dict[str, Solution]:
        return _practical(mdp, behavior) | {"CQL (λ = 0.1)": tabular.cql(mdp, behavior, 0.1)}

    pairs = [(_ONE_STEP, _CQL), ("Q-learning", _CQL), ("Q-learning", "CQL (λ = 0.1)")]
    return _compare(methods, pairs, seed)


def figure_9(seed: int) -> Result:
    def methods(mdp: MDP, behavior: Floats) -> dict[str, Solution]:
        # Odds cannot be negative. Where the data end, the shift goes on being paid for ever.
        shift = -mdp.rewards.min() * (1 + mdp.terminal * mdp.discount / (1 - mdp.discount))
        shifted = mdp.with_rewards(mdp.rewards + shift)
        return _practical(mdp, behavior) | {
            "Unregularised classifier": tabular.classifier_actor_critic(shifted, behavior, "none"),
            _ACTOR: tabular.classifier_actor_critic(shifted, behavior, "actor"),
            _CRITIC: tabular.classifier_actor_critic(shifted, behavior, "critic"),
        }

    pairs = [
        (_ACTOR, _CRITIC),
        ("Q-learning", "Unregularised classifier"),
        (_ONE_STEP, _ACTOR),
        (_CQL, _CRITIC),
    ]
    return _compare(methods, pairs, seed)


def figure_4(seed: int) -> Result:
    rng = np.random.default_rng(seed)
    similarity: dict[str, list[float]] = defaultdict(list)
    solutions = []
    for each in seeds(seed, 100):
        rewards = np.zeros(_GRID)
        rewards.flat[rng.choice(rewards.size, 2, replace=False)] = 1, -10
        world = tabular.gridworld(rewards)
        data = _dataset(world, each)
        optimal, cql = tabular.q_learning(world), tabular.cql(data.mdp, data.behavior, 10)
        solutions += [optimal, cql]
        action = cql.policy.argmax(axis=1)
        astray = data.counts.any(axis=1) & (optimal.policy[np.arange(len(action)), action] == 0)
        # Two controls: one-step RL regularised as strongly as CQL, and the data's own noise.
        rivals = {
            _ONE_STEP: tabular.one_step(data.mdp, data.behavior).policy,
            "One-step RL at temperature 10": tabular.one_step(data.mdp, data.behavior, 10).policy,
            "BC": data.behavior,
        }
        for name, policy in rivals.items() if astray.any() else ():
            similarity[name].append(float((policy.argmax(axis=1) == action)[astray].mean()))
    chance = 1 / len(tabular.MOVES)
    above = int(np.greater(similarity[_ONE_STEP], chance).sum())
    means = ", ".join(f"{name} in {np.mean(shares):.0%}" for name, shares in similarity.items())
    return {
        "summary": f"one-step RL is above chance in {above} of {len(similarity[_ONE_STEP])} MDPs; "
        f"where CQL is not optimal, it acts as {means} of states",
        "converged": all_converged(solutions),
        "chance": chance,
        "above_chance": above,
        "similarity": similarity,
    }


def figure_5(seed: int) -> Result:
    penalties = np.logspace(-2, 4, 13).tolist()
    runs = []
    for each in seeds(seed, _REPEATS):
        data = _dataset(tabular.paper_gridworld("trap"), each)
        rivals = [tabular.cql(data.mdp, data.behavior, penalty) for penalty in penalties]
        runs.append((data, tabular.one_step(data.mdp, data.behavior), rivals))
    return sweep("CQL", penalties, runs)


def _dataset(world: MDP, seed: int) -> Estimate:
    return dataset(world, _EPISODES, _LENGTH, seed)


def _practical(mdp: MDP, behavior: Floats) -> dict[str, Solution]:
    return {
        "Q-learning": tabular.q_learning(mdp, allowed=behavior > 0),
        _ONE_STEP: tabular.one_step(mdp, behavior),
        _CQL: tabular.cql(mdp, behavior, 10),
    }


def _compare(methods: Methods, pairs: list[tuple[str, str]], seed: int) -> Result:
    """The methods on the pictured dataset, on others like it, and with unlimited data."""
    world = tabular.paper_gridworld("trap")
    datasets = [_dataset(world, each) for each in seeds(seed, _REPEATS)]
    runs = [methods(data.mdp, data.behavior) for data in datasets]
    unlimited = methods(world, uniform(world))
    towards = list(tabular.MOVES).index("right")

    def in_blue_box(run: dict[str, Solution]) -> dict[str, int]:
        box = {name: solution.policy[_BLUE_BOX].argmax(axis=1) for name, solution in run.items()}
        return {
            f"{name} moves towards the good cell": int((box[name] == towards).sum()) for name in box
        } | {f"{one} acts as {other}": int((box[one] == box[other]).sum()) for one, other in pairs}

    counts = [in_blue_box(run) for run in runs]
    mean = {claim: float(np.mean([count[claim] for count in counts])) for claim in counts[0]}
    claims = [f"{one} acts as {other}" for one, other in pairs]
    return {
        "summary": f"of the 3 blue cells, over {len(runs)} datasets, "
        + "; ".join(f"{claim} in {mean[claim]:.2f}" for claim in claims),
        "converged": all_converged(s for run in (*runs, unlimited) for s in run.values()),
        "rewards": world.rewards[:, 0].reshape(_GRID).tolist(),
        "blue_box": _BLUE_BOX,
        "policies": {name: solution.policy.tolist() for name, solution in runs[0].items()},
        "blue_cells": {
            "pictured": counts[0],
            "mean": mean,
            "unlimited_data": in_blue_box(unlimited),
        },
    }
