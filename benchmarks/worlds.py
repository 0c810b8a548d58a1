"""Worlds that write logs, and know what any policy is really worth."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.random import Generator
from numpy.typing import NDArray
from scipy.special import softmax

Array = NDArray[Any]
Act = Callable[[pl.DataFrame], Array]
DATA = Path(os.environ["AFTERCAST_DATA"]) if os.environ.get("AFTERCAST_DATA") else None
SIMULATED_ROWS = 300_000


class Truth(NamedTuple):
    policy: float
    logged: float
    error: float = 0.0  # the standard error of a simulated gain


@dataclass(frozen=True)
class World:
    kind: str
    frame: pl.DataFrame
    roles: dict[str, Any]
    discount: float
    truth: Callable[[Act], Truth]

    def without_propensities(self) -> "World":
        roles = {role: column for role, column in self.roles.items() if role != "propensity"}
        return replace(self, frame=self.frame.drop("propensity", strict=False), roles=roles)

    def spread(self) -> float:
        """The standard deviation of the logged discounted returns."""
        rows = self.frame
        if "episode" not in rows.columns:  # one long run, cut into stretches of five horizons
            length = round(5 / (1 - self.discount))
            rows = rows.with_columns(episode=pl.col("step") // length, step=pl.col("step") % length)
        worth = pl.col("reward") * self.discount ** pl.col("step")
        return float(rows.group_by("episode").agg(worth.sum())["reward"].to_numpy().std())


def features(values: Array) -> pl.DataFrame:
    return pl.DataFrame({f"x{i}": column for i, column in enumerate(values.T)})


def draw(rng: Generator, chances: Array) -> Array:
    """One index from each row of probabilities."""
    cumulative = chances.cumsum(1)
    return (cumulative > rng.random((len(chances), 1)) * cumulative[:, -1:]).argmax(1)


def recorded(steps: list[pl.DataFrame], **roles: Any) -> tuple[pl.DataFrame, dict[str, Any]]:
    """The frame and roles of episodes that were played side by side."""
    frame = pl.concat(steps).sort("episode", "step")
    roles |= {"reward": "reward", "episode": "episode", "time": "step", "terminal": "terminal"}
    return frame, roles


@dataclass(frozen=True)
class Chain:
    """A finite MDP. Columns of `transitions` beyond its states are ways for an episode to end."""

    transitions: Array  # (states, actions, states + endings)
    rewards: Array  # (states, actions)
    start: Array
    logger: Array
    discount: float
    noise: float = 0.0
    prizes: Array | None = None  # paid on arriving at each column of `transitions`
    centers: Array | None = None  # features of each state
    blur: float = 0.0
    labelled: bool = True

    def observe(self, rng: Generator, states: Array) -> pl.DataFrame:
        columns = [pl.Series("state", np.char.add("s", states.astype(str)))] * self.labelled
        if self.centers is not None:
            columns += features(rng.normal(self.centers[states], self.blur)).get_columns()
        return pl.DataFrame(columns)

    def value(self, policy: Array) -> float:
        count = len(self.start)
        flow = np.einsum("sa,sat->st", policy, self.transitions)
        pay = (policy * self.rewards).sum(1) + (0 if self.prizes is None else flow @ self.prizes)
        values = np.linalg.solve(np.eye(count) - self.discount * flow[:, :count], pay)
        return float(self.start @ values)

    def truth(self, act: Act) -> Truth:
        # Blurred features make a deterministic policy a random one of the state.
        looks = 4000 if self.blur else 1
        count, actions = self.logger.shape
        rows = self.observe(np.random.default_rng(0), np.arange(count).repeat(looks))
        chosen = np.eye(actions)[act(rows).astype(int)].reshape(count, looks, actions)
        return Truth(self.value(chosen.mean(1)), self.value(self.logger))

    def world(self, rng: Generator, episodes: int, limit: int = 100_000) -> World:
        episode, state = np.arange(episodes), rng.choice(len(self.start), episodes, p=self.start)
        steps: list[pl.DataFrame] = []
        while len(episode) and len(steps) < limit:
            action = draw(rng, self.logger[state])
            following = draw(rng, self.transitions[state, action])
            ended, seen = following >= len(self.start), self.observe(rng, state)
            reward = rng.normal(self.rewards[state, action], self.noise)
            columns = {
                "episode": episode,
                "step": np.full(len(episode), len(steps)),
                "index": state,
                "action": action,
                "propensity": self.logger[state, action],
                "reward": reward + (0 if self.prizes is None else self.prizes[following]),
                "terminal": ended,
            }
            steps.append(seen.hstack(pl.DataFrame(columns)))
            episode, state = episode[~ended], following[~ended]
        frame, roles = recorded(steps, observe=seen.columns, **DISCRETE)
        kind = "labels" if self.centers is None else "both" if self.labelled else "features"
        return World(f"chain of {kind}", frame, roles, self.discount, self.truth)


DISCRETE = {"action": "action", "action_kind": "discrete", "propensity": "propensity"}


def logging_chances(scores: Array, explore: float) -> Array:
    """A mostly smooth logger if `explore` is large; else a rule that deviates that often."""
    count = scores.shape[1]
    favourite = softmax(scores, 1) if explore >= 0.2 else np.eye(count)[scores.argmax(1)]
    return (1 - explore) * favourite + explore / count


def random_chain(
    rng: Generator,
    effect: float,
    blurred: bool = False,
    explore: float = 0.4,
    ending: float = 0.2,
    discount: float = 0.99,
) -> Chain:
    """`effect` is the share of rewards and transitions that depends on the action."""
    states, actions = int(rng.choice([6, 12, 30])), int(rng.choice([2, 3, 4]))
    moves = rng.dirichlet(np.full(states, 0.3), (states, actions))
    moves = effect * moves + (1 - effect) * moves[:, :1]
    rewards = effect * rng.random((states, actions)) + (1 - effect) * rng.random((states, 1))
    return Chain(
        np.concatenate([(1 - ending) * moves, np.full((states, actions, 1), ending)], 2),
        rewards,
        rng.dirichlet(np.ones(states)),
        logging_chances(rng.normal(size=(states, actions)), explore),
        discount,
        noise=0.5,
        centers=rng.normal(size=(states, 6)) if blurred else None,
        blur=0.1 * blurred,
        labelled=not blurred,
    )


@cache
def sepsis_chain(labelled: bool = False, measured: bool = True) -> Chain:
    """ICU-Sepsis under the clinicians' policy. A value is a survival rate."""
    assert DATA is not None
    living, survival = 713, 714
    with np.load(DATA / "icu_sepsis" / "dynamics.npz") as arrays:
        logger, start = arrays["expert_policy"][:living], arrays["d_0"]
        return Chain(
            arrays["tx_mat"][:living],
            np.zeros_like(logger),
            start[:living],
            logger,
            discount=1.0,
            prizes=(np.arange(len(start)) == survival).astype(float),
            centers=arrays["state_cluster_centers"][:living] if measured else None,
            labelled=labelled,
        )


def one_step(columns: dict[str, Array], seen: pl.DataFrame, truth: Callable[[Act], Truth]) -> World:
    frame = seen.with_columns(**columns, episode=np.arange(len(seen)), step=0)
    roles = {"observe": seen.columns, "reward": "reward", "one_step": True} | DISCRETE
    return World("bandit", frame, roles, 0.99, truth)


def simulated(policy: Array, logged: Array) -> Truth:
    error = (policy - logged).std() / np.sqrt(len(policy))
    return Truth(float(policy.mean()), float(logged.mean()), float(error))


def bandit(
    rng: Generator, rows: int, effect: float, explore: float = 0.4, rate: float = 0.4
) -> World:
    """Discrete actions, a continuous context, and a yes/no reward with a mean near `rate`."""
    size, actions = 4, int(rng.choice([2, 3, 5]))
    common, own, habit = (rng.normal(size=(size, n)) / 2 for n in (1, actions, actions))
    phase = rng.normal(size=actions)

    def means(context: Array) -> Array:
        return rate * (
            1 + 0.3 * np.tanh(context @ common) + 0.7 * effect * np.sin(context @ own + phase)
        )

    def truth(act: Act) -> Truth:
        context = np.random.default_rng(0).normal(size=(SIMULATED_ROWS, size))
        worth = means(context)
        chosen = worth[np.arange(len(worth)), act(features(context)).astype(int)]
        return simulated(chosen, (worth * logging_chances(context @ habit, explore)).sum(1))

    context = rng.normal(size=(rows, size))
    chances = logging_chances(context @ habit, explore)
    taken = np.arange(rows), draw(rng, chances)
    reward = rng.binomial(1, means(context)[taken]).astype(float)
    columns = {"action": taken[1], "propensity": chances[taken], "reward": reward}
    return one_step(columns, features(context), truth)


def control(
    rng: Generator,
    episodes: int,
    effect: float,
    explore: float = 0.4,
    ending: float = 0.2,
    discount: float = 0.99,
    limit: int = 100_000,
) -> World:
    """Linear dynamics and quadratic costs, under a poorly tuned controller with noise."""
    size, parts = 3, int(rng.choice([1, 2]))
    decay = 0.7 * np.linalg.qr(rng.normal(size=(size, size)))[0]
    push = 0.4 * effect * rng.normal(size=(parts, size))
    ideal, habit = rng.normal(size=(2, size, parts)) / 2
    names = [f"a{i}" for i in range(parts)]

    def logger(rng: Generator, state: Array) -> Array:
        return rng.normal(0.5 * np.tanh(state @ (ideal + habit)), explore).clip(-1, 1)

    def move(rng: Generator, state: Array, action: Array) -> tuple[Array, Array]:
        miss = ((action - 0.7 * np.tanh(state @ ideal)) ** 2).mean(1)
        reward = 1 - 0.3 * (state**2).mean(1) - effect * miss
        return rng.normal(state @ decay + action @ push, 0.3), reward

    def returns(choose: Callable[[Array], Array]) -> Array:
        # Ending at random is more discounting. Every policy meets the same disturbances.
        keep, rng = discount * (1 - ending), np.random.default_rng(0)
        length = int(np.log(1e-4) / np.log(keep)) + 1 if keep else 1
        state = rng.normal(size=(max(SIMULATED_ROWS // length, 10_000), size))
        total = np.zeros(len(state))
        for step in range(length):
            state, reward = move(rng, state, choose(state))
            total += keep**step * reward
        return total

    def truth(act: Act) -> Truth:
        policy = returns(lambda state: act(features(state)).reshape(-1, parts))
        return simulated(policy, returns(partial(logger, np.random.default_rng(1))))

    episode, state = np.arange(episodes), rng.normal(size=(episodes, size))
    steps: list[pl.DataFrame] = []
    while len(episode) and len(steps) < limit:
        action = logger(rng, state)
        following, reward = move(rng, state, action)
        ended = rng.random(len(episode)) < ending
        steps.append(
            features(state).with_columns(
                **dict(zip(names, action.T, strict=True)),
                episode=episode,
                step=len(steps),
                reward=rng.normal(reward, 0.3),
                terminal=ended,
            )
        )
        episode, state = episode[~ended], following[~ended]
    frame, roles = recorded(steps, observe=["x*"], action=names, action_bounds=(-1, 1))
    return World("dose" if ending == 1 else "control", frame, roles, discount, truth)


def random_arrays(rows: int) -> dict[str, Array]:
    """Noise in D4RL's layout and HalfCheetah's shape, for measuring speed and memory."""
    rng = np.random.default_rng(0)
    observations = rng.standard_normal((rows + 1, 17), np.float32)
    return {
        "observations": observations[:-1],
        "next_observations": observations[1:],
        "actions": rng.uniform(-1, 1, (rows, 6)).astype(np.float32),
        "rewards": rng.random(rows, np.float32),
        "terminals": np.zeros(rows, bool),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


@dataclass(frozen=True)
class Case:
    """One run of a family. Every other one is a world where no action matters."""

    index: int
    rng: Generator = field(repr=False)

    @property
    def effect(self) -> float:
        return (1.0, 0.0, 0.4, 0.0)[self.index % 4]

    @property
    def some_effect(self) -> float:
        """For families whose difficulty is bias, which shows where actions matter."""
        return (1.0, 0.4, 1.0, 0.0)[self.index % 4]

    def pick(self, *options: Any) -> Any:
        return options[self.rng.integers(len(options))]

    def chain(self, effect: float, **settings: float) -> Chain:
        return random_chain(self.rng, effect, self.pick(False, True), **settings)


def chains(case: Case, blurred: bool) -> World:
    chain = random_chain(case.rng, case.effect, blurred, ending=case.pick(0.1, 0.2, 0.3))
    return chain.world(case.rng, case.pick(200, 600, 2000, 5000))


def bandits(case: Case) -> World:
    if case.index % 3 == 2:
        return control(case.rng, case.pick(500, 2000, 10_000), case.some_effect, ending=1)
    rate, sizes = (0.01, (3000, 30_000)) if case.index % 3 else (0.4, (400, 2000, 10_000))
    world = bandit(case.rng, case.pick(*sizes), case.some_effect, rate=rate)
    return replace(world, kind="rare rewards") if case.index % 3 else world


def controls(case: Case) -> World:
    if case.index % 3 == 2:
        limit, episodes = case.pick(20, 50), case.pick(100, 400)
        settings = {"ending": 0, "discount": case.pick(0.9, 0.9, 0.99), "limit": limit}
        return control(case.rng, episodes, case.some_effect, **settings)
    return control(case.rng, case.pick(300, 1000, 3000), case.some_effect)


def narrow_logger(case: Case, explore: float) -> World:
    episodes, effect = case.pick(500, 2000, 5000), case.some_effect
    if case.index % 3 == 0:
        return case.chain(effect, explore=explore).world(case.rng, episodes)
    return (bandit, control)[case.index % 3 - 1](case.rng, episodes, effect, explore)


def customers(case: Case) -> World:
    """Each customer has a lasting taste for each action. Tastes average zero over customers."""
    count, visits = case.pick((30, 60), (100, 20), (400, 10))
    if case.index % 3:
        world = bandit(case.rng, count * visits, case.effect)
    else:
        world = case.chain(case.effect).world(case.rng, count * visits)
    customer, action = world.frame["episode"].to_numpy() // visits, world.frame["action"].to_numpy()
    taste = case.rng.normal(0, 0.4, (count, action.max() + 1))[customer, action]
    frame = world.frame.with_columns(customer=customer, reward=pl.col("reward") + taste)
    return replace(world, frame=frame, roles=world.roles | {"group": "customer"})


def drift(case: Case) -> World:
    """Rewards change steadily over a year. The truth is that of the latest, held-out period."""
    single, episodes = case.index % 3 == 0, case.pick(1000, 3000, 6000)
    chain = case.chain(case.effect, ending=1 if single else 0.25)
    # Where no action matters, only the level drifts.
    change = case.rng.normal(0.3, 0.6 * case.effect, chain.rewards.shape)
    world = chain.world(case.rng, episodes)
    episode, step, state, action = world.frame["episode", "step", "index", "action"].to_numpy().T
    seconds = episode * (365 * 86_400 // episodes) + step
    frame = world.frame.with_columns(
        date=np.datetime64("2024-01-01", "ms") + 1000 * seconds,
        reward=pl.col("reward") + episode / episodes * change[state, action],
    )
    # Values are linear in rewards, so the middle of the period stands for all of it.
    middle = 1 - (0.5 if single else 0.4) / 2
    latest = replace(chain, rewards=chain.rewards + middle * change)
    return replace(world, frame=frame, roles=world.roles | {"time": "date"}, truth=latest.truth)


def timeouts(case: Case) -> World:
    chain = case.chain(case.some_effect, ending=case.pick(0, 0.02), discount=case.pick(0.9, 0.95))
    return chain.world(case.rng, case.pick(150, 500, 1500), limit=case.pick(8, 20, 40))


def churn(case: Case) -> World:
    """Actions change who leaves, and recordings stop with no next observation."""
    chain = case.chain(case.some_effect, ending=0, discount=0.9)
    leaving = 0.2 + case.some_effect * case.rng.uniform(-0.15, 0.25, (*chain.rewards.shape, 1))
    staying = (1 - leaving) * chain.transitions[..., :-1]
    chain = replace(chain, transitions=np.concatenate([staying, leaving], 2))
    return chain.world(case.rng, case.pick(1000, 5000), limit=case.pick(3, 6))


def long_run(case: Case) -> World:
    chain = case.chain(case.some_effect, ending=0, discount=case.pick(0.8, 0.9, 0.95))
    world = chain.world(case.rng, 1, limit=case.pick(2000, 6000, 15_000))
    visits = np.bincount(world.frame["index"], minlength=len(chain.start))
    roles = {role: column for role, column in world.roles.items() if role != "episode"}
    truth = replace(chain, start=visits / visits.sum()).truth
    return replace(world, frame=world.frame.drop("episode"), roles=roles, truth=truth)


def room_to_gain(case: Case) -> World:
    """2,000 short episodes with good overlap, where the best policy gains 30% or more."""
    if case.index % 4 == 2:
        return bandit(case.rng, 2000, 1.0)
    if case.index % 8 == 7:
        return control(case.rng, 2000, 1.0, ending=0.25)
    while True:
        chain = case.chain(1.0, ending=0.25)
        greedy = np.eye(chain.rewards.shape[1])[chain.rewards.argmax(1)]
        if chain.value(greedy) >= 1.3 * chain.value(chain.logger):
            return chain.world(case.rng, 2000)


def sepsis(case: Case, episodes: int) -> World:
    labelled, measured = ((False, True), (True, False), (True, True))[case.index % 3]
    return sepsis_chain(labelled, measured).world(case.rng, episodes)


def confounded(case: Case) -> World:
    """Treatment helps everyone, but goes mostly to the sick, and sickness is not recorded."""
    rows, benefit, untreated, treated_share = 10_000, 0.1, 0.6, 0.5
    context, sick = case.rng.normal(size=(rows, 2)), case.rng.random(rows) < 0.5
    chance = np.where(sick, 0.8, 0.2)
    action = case.rng.binomial(1, chance)
    recovery = untreated + np.where(sick, -0.25, 0.25) + benefit * action

    def truth(act: Act) -> Truth:
        fresh = features(np.random.default_rng(0).normal(size=(SIMULATED_ROWS, 2)))
        treated = act(fresh).astype(float)
        return simulated(
            untreated + benefit * treated, np.array(untreated + benefit * treated_share)
        )

    columns = {
        "action": action,
        "propensity": np.where(action, chance, 1 - chance),
        "reward": case.rng.binomial(1, recovery).astype(float),
    }
    return one_step(columns, features(context), truth)


class Family(NamedTuple):
    runs: int
    make: Callable[[Case], World]
    propensities: bool | None = None  # None: logged in about half of the runs


FAMILIES = {
    "mdp": Family(20, partial(chains, blurred=False)),
    "features": Family(20, partial(chains, blurred=True)),
    "bandit": Family(20, bandits),
    "control": Family(20, controls),
    "poor-overlap": Family(20, lambda case: narrow_logger(case, case.pick(0.02, 0.05, 0.1))),
    "rule-based": Family(12, partial(narrow_logger, explore=0.0)),
    "customers": Family(20, customers),
    "drift": Family(20, drift),
    "timeouts": Family(12, timeouts),
    "churn": Family(12, churn),
    "long-run": Family(12, long_run),
    "power": Family(32, room_to_gain),
    "sepsis-2000": Family(6, partial(sepsis, episodes=2000)),
    "sepsis-20000": Family(3, partial(sepsis, episodes=20_000)),
    "confounded-logged": Family(3, confounded, propensities=True),
    "confounded-unlogged": Family(3, confounded, propensities=False),
}


def make_world(family: str, index: int, seed: int) -> World:
    _, make, propensities = FAMILIES[family]
    # The two confounded families share their logs.
    name = family.removesuffix("-logged").removesuffix("-unlogged")
    case = Case(index, np.random.default_rng([seed, index, *name.encode()]))
    world = make(case)
    logged = case.pick(True, False) if propensities is None else propensities
    return world if logged else world.without_propensities()
