"""Logs from, and rollouts in, Gymnasium environments."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from aftercast.errors import InputError, import_extra
from aftercast.learners.checks import require_count, require_seed

if TYPE_CHECKING:
    from aftercast.policy.acting import Episode, Policy

LONGEST_EPISODE = 10_000  # for environments that set no limit of their own


def play(
    env_id: str,
    policy: "Policy | None",
    episodes: int,
    seed: int,
    sample: bool,
    longest: int = LONGEST_EPISODE,
) -> pl.DataFrame:
    """One row a step. Without a `policy`, actions are drawn uniformly."""
    steps = list(_play(env_id, policy, episodes, seed, sample, longest))
    return pl.DataFrame({name: np.array([step[name] for step in steps]) for name in steps[0]})


def rollout(policy: "Policy", env_id: str, episodes: int, seed: int) -> NDArray[np.float64]:
    """Each episode's undiscounted return under the deterministic policy."""
    returns = np.zeros(max(episodes, 0))
    for step in _play(env_id, policy, episodes, seed, sample=False, longest=LONGEST_EPISODE):
        returns[step["episode_id"]] += step["reward"]
    return returns


def _play(
    env_id: str, policy: "Policy | None", episodes: int, seed: int, sample: bool, longest: int
) -> Iterator[dict[str, Any]]:
    require_count("episodes", episodes)
    require_seed(seed)
    if policy is not None and policy.goals is not None:
        raise InputError(
            "This policy needs a goal. Run it from Python, with policy.start(goal=...)."
        )
    rng = np.random.default_rng(seed)
    with _make(env_id) as env:
        env.action_space.seed(seed)
        for episode in range(episodes):
            observation, _ = env.reset(seed=None if episode else seed)
            acting = None if policy is None else policy.start()
            for step in range(1, longest + 1):
                observed = _cells(observation)
                if acting is None:
                    action = env.action_space.sample()
                else:
                    action = _act(acting, env, observed, sample, int(rng.integers(1 << 31)))
                observation, reward, terminated, truncated, _ = env.step(action)
                truncated = truncated or step == longest
                yield {
                    "episode_id": episode,
                    "observation": observed,
                    "action": action,
                    "reward": float(reward),
                    "next_observation": _cells(observation),
                    "terminated": terminated,
                    "truncated": truncated,
                }
                if terminated or truncated:
                    break


def _make(env_id: str) -> Any:
    gymnasium = import_extra("gymnasium", "gym")
    try:
        env = gymnasium.make(env_id)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"Gymnasium cannot make {env_id!r}: {error}") from None
    spaces = gymnasium.spaces
    if isinstance(env.observation_space, spaces.Discrete):
        # As text, the state is read as a category and not as a quantity.
        return gymnasium.wrappers.TransformObservation(env, "s{}".format, spaces.Text(20))
    return gymnasium.wrappers.FlattenObservation(env)


def _cells(observation: Any) -> Any:
    return observation if isinstance(observation, str) else np.array(observation, np.float32)


def _act(episode: "Episode", env: Any, observed: Any, sample: bool, seed: int) -> Any:
    space = env.action_space
    rows = observed[None] if not isinstance(observed, str) else {"observation": [observed]}
    try:
        (action,) = episode.act(rows, sample=sample, seed=seed)
        if episode.policy.schema.action.kind == "continuous":
            action = np.clip(np.reshape(action, space.shape), space.low, space.high)
        action = np.asarray(action, space.dtype)
        if not space.contains(action):
            raise ValueError(f"its action {action} is not in {space}")
    except (ValueError, AttributeError) as error:
        raise InputError(f"The policy does not fit {env.spec.id}: {error}") from None
    return action if action.ndim else action.item()
