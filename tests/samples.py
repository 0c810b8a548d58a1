"""Small logs whose right answers are known."""

import numpy as np
import polars as pl

import aftercast as ac
from aftercast import tabular


def bandit(rows=2000, seed=0):
    """Action "up" pays 1 more when x > 0, and "down" when x < 0. The best policy gains 0.5."""
    rng = np.random.default_rng(seed)
    x, action = rng.normal(size=rows), rng.choice(["down", "up"], rows)
    return pl.DataFrame(
        {
            "x": x,
            "site": rng.choice(["north", "south"], rows),
            "action": action,
            "reward": ((action == "up") == (x > 0)) + rng.normal(0, 0.3, rows),
        }
    )


def doses(rows=2000, seed=0):
    """Doses spread over 0 to 100, and the reward peaks at 70."""
    rng = np.random.default_rng(seed)
    dose = rng.uniform(0, 100, rows)
    return bandit(rows, seed + 1).with_columns(action=dose, reward=-(((dose - 70) / 30) ** 2))


def one_step(frame, **roles):
    return ac.read_logs(frame, **{"observe": ["x", "site"], "one_step": True} | roles)


def random_mdp(seed, states=4, actions=3, discount=0.8):
    """An MDP, and a logging policy that covers it."""
    rng = np.random.default_rng(seed)
    transitions = rng.dirichlet(np.full(states, 0.5), (states, actions))
    rewards, initial = rng.uniform(0, 2, (states, actions)), np.full(states, 1 / states)
    behavior = rng.dirichlet(np.full(actions, 8.0), states)
    return tabular.MDP(transitions, rewards, initial, discount), transitions, behavior


def play(seed, episodes, length, **settings):
    """Timed-out episodes of `random_mdp(seed)`, as a frame."""
    mdp, transitions, behavior = random_mdp(seed, **settings)
    rng, steps = np.random.default_rng(seed + episodes), []

    def draw(chances):
        return (chances.cumsum(1)[:, :-1] < rng.random((episodes, 1))).sum(1)

    state = rng.integers(len(behavior), size=episodes)
    for step in range(length):
        action = draw(behavior[state])
        following = draw(transitions[state, action])
        columns = {
            "episode": np.arange(episodes),
            "step": np.full(episodes, step),
            "state": state,
            "action": action,
            "chance": behavior[state, action],
            "reward": mdp.rewards[state, action],
            "next_state": following,
        }
        steps.append(pl.DataFrame(columns))
        state = following
    return pl.concat(steps).sort("episode", "step")


def read_played(frame, **roles):
    return ac.read_logs(
        frame, **{"time": "step", "categorical": "state", "ends": "timeout"} | roles
    )
