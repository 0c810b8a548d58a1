"""Figures 2 and 8: classifier actor-critic with a regularised actor, and a regularised critic."""

import numpy as np

from aftercast import tabular
from aftercast.studies.data import Result, all_converged, dataset, seeds, sweep
from aftercast.tabular import MDP, Coefficients, Estimate, classifier_actor_critic
from aftercast.tabular.mdp import Floats

# Each setting's episodes, their length, and the number of updates.
_SETTINGS = {"corner": (20, 50, 20_000), "detour": (20, 50, 20_000), "faint": (1, 10, 10_000)}
_ROUTE = {0: "down", 5: "right", 6: "right", 7: "right", 8: "right", 9: "up"}
_AVERAGING = 1e-3
_REPEATS = 20


def figure_2(seed: int) -> Result:
    settings = {name: _setting(name, seed) for name in _SETTINGS}
    scores = ", ".join(f"{setting['r_squared']['critic']:.6f}" for setting in settings.values())
    return {
        "summary": f"R² between the actor- and critic-regularised policies is {scores}",
        "converged": all(setting["converged"] for setting in settings.values()),
        "settings": settings,
    }


def figure_8(seed: int) -> Result:
    coefficients = np.logspace(-1, 1, 7).tolist()
    runs = []
    for each in seeds(seed, 5):
        data = _dataset("corner", each)
        rivals = [
            classifier_actor_critic(data.mdp, data.behavior, Coefficients(critic, td=1, kl=0))
            for critic in coefficients
        ]
        runs.append((data, classifier_actor_critic(data.mdp, data.behavior, "actor"), rivals))
    return sweep("Critic regularisation", coefficients, runs)


def r_squared(reference: Floats, other: Floats) -> float:
    """How well `other` predicts `reference` as it stands, with no line fitted."""
    return float(1 - np.mean((other - reference) ** 2) / reference.var())


def _setting(name: str, seed: int) -> Result:
    world = tabular.paper_gridworld(name)
    runs = [_run(name, world, each) for each in seeds(seed, _REPEATS)]
    data, updates = _dataset(name, seed), _SETTINGS[name][2]
    averaged = classifier_actor_critic(
        data.mdp, data.behavior, "critic", _AVERAGING, max_iterations=updates
    ).policy[data.counts.any(axis=1)]
    returns = {method: [run["returns"][method] for run in runs] for method in runs[0]["returns"]}
    return runs[0] | {
        "converged": all(run["converged"] for run in runs),
        "r_squared_with_averaged_actor": r_squared(
            np.array(runs[0]["policies"]["actor"]), averaged
        ),
        "optimal_return": tabular.value(world, tabular.q_learning(world).policy),
        "repeats": {
            "datasets": len(runs),
            "least_r_squared": min(run["r_squared"]["critic"] for run in runs),
            "mean_returns": {method: float(np.mean(values)) for method, values in returns.items()},
            "regularization_helps": int(np.greater(returns["critic"], returns["none"]).sum()),
        },
    }


def _run(name: str, world: MDP, seed: int) -> Result:
    data = _dataset(name, seed)
    # Odds cannot start from a normal table, so the unregularised arm is Q-learning, whose updates
    # are the same (Lemma 4.1). Pairs that were never logged keep their random first values.
    first_values = np.random.default_rng([seed, 1]).standard_normal(world.shape)
    solutions = {
        "actor": classifier_actor_critic(data.mdp, data.behavior, "actor"),
        "critic": classifier_actor_critic(data.mdp, data.behavior, "critic"),
        "none": tabular.q_learning(_dataset(name, seed, first_values).mdp),
    }
    visited = data.counts.any(axis=1)
    policies = {method: solution.policy[visited] for method, solution in solutions.items()}
    return {
        "converged": all_converged(solutions.values()),
        "visited_states": np.flatnonzero(visited).tolist(),
        "policies": {method: policy.tolist() for method, policy in policies.items()},
        "r_squared": {m: r_squared(policies["actor"], policies[m]) for m in ("critic", "none")},
        "returns": {method: tabular.value(world, s.policy) for method, s in solutions.items()},
    }


def _dataset(name: str, seed: int, unseen: Floats | float = 0.0) -> Estimate:
    world = tabular.paper_gridworld(name)
    episodes, length, _ = _SETTINGS[name]
    route = [
        list(tabular.MOVES).index(_ROUTE.get(state, "stay")) for state in range(world.shape[0])
    ]
    expert = np.eye(world.shape[1])[route] if name == "faint" else None
    return dataset(world, episodes, length, seed, expert, unseen)
