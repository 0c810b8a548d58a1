"""CRR's filters beside BC on DeepMind Control, with and without the critic-weighted policy.

    python benchmarks/control_suite.py [--tasks pendulum reacher] [--seeds 2]

Needs `dm_control`. Scripted controllers of mixed quality write the logs. Each fit adds a line to
the results, so a stopped study resumes.
"""

import argparse
import os
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl
from results import OUT, Record, kept, print_table

import aftercast as ac

LOGGED_EPISODES, LOGGED_STEPS, TRIALS = 120, 500, 8
# Each logged episode has one of these: the share of the controller's effort, and the noise.
SKILLS = [(1.0, 0.3), (1.0, 1.0), (0.3, 0.5), (0.0, 0.7), (-0.3, 0.5)]
LEARNERS = {"BC": ac.BC(components=3), "Defaults": ac.CRR()} | {
    name: ac.CRR(filter=name, critic_weighted=True) for name in ("exp", "binary", "binary_max")
}
Controller = Callable[[np.ndarray], np.ndarray]


def swing_up(seen: np.ndarray) -> np.ndarray:
    """Pump in the energy that standing upright takes, and catch the pole at the top."""
    cos, sin, speed = seen.T
    energy = 0.125 * speed**2 + 4.9 * (cos - 1)
    return np.where(cos > 0.97, -15 * sin - 3 * speed, -10 * energy * np.sign(speed))[:, None]


def reach(seen: np.ndarray) -> np.ndarray:
    """Move both joints to where two links of 0.12 would touch the target."""
    angles, offset, speeds = np.hsplit(seen, 3)
    target = 0.12 * np.exp(1j * angles.cumsum(1)).sum(1) + offset @ [1, 1j]
    elbow = np.copysign(2 * np.arccos(np.minimum(np.abs(target) / 0.24, 1)), angles[:, 1])
    error = np.column_stack([np.angle(target) - elbow / 2, elbow]) - angles
    error[:, 0] = np.angle(np.exp(1j * error[:, 0]))
    return 2 * error - 0.2 * speeds


TASKS = {"pendulum": ("swingup", swing_up), "reacher": ("easy", reach)}


def play(domain: str, act: Controller, seed: int, episodes: int, steps: int) -> pl.DataFrame:
    """Episodes run side by side, to share calls of the controller."""
    os.environ.setdefault("MUJOCO_GL", "disable")
    from dm_control import suite

    envs = [
        suite.load(domain, TASKS[domain][0], {"random": seed + i}, {"flat_observation": True})
        for i in range(episodes)
    ]
    moments, rows = [env.reset() for env in envs], []
    for _ in range(steps):
        seen = np.array([moment.observation["observations"] for moment in moments])
        actions = np.reshape(act(seen), (episodes, -1)).clip(-1, 1)
        moments = [env.step(action) for env, action in zip(envs, actions, strict=True)]
        rewards = [moment.reward for moment in moments]
        rows.append((seed + np.arange(episodes), seen, actions, rewards))
    columns = map(np.concatenate, zip(*rows, strict=True))
    return pl.DataFrame(dict(zip(("episode", "obs", "action", "reward"), columns, strict=True)))


def logs_of(domain: str) -> ac.Logs:
    if not (path := OUT / f"control-{domain}.parquet").exists():
        rng, parts, each = np.random.default_rng(0), [], LOGGED_EPISODES // len(SKILLS)
        for index, (effort, noise) in enumerate(SKILLS):

            def act(seen: np.ndarray, effort: float = effort, noise: float = noise) -> np.ndarray:
                return rng.normal(effort * TASKS[domain][1](seen).clip(-1.5, 1.5), noise)

            parts.append(play(domain, act, 1000 + index * each, each, LOGGED_STEPS))
        pl.concat(parts).write_parquet(path, mkdir=True)
    return ac.read_logs(path, ends="timeout")


def score(domain: str, act: Controller) -> float:
    """The mean return of episodes as long as the logged ones, per thousand steps."""
    return 1000 * play(domain, act, 0, TRIALS, LOGGED_STEPS)["reward"].mean()


def measure(task: str, learner: str, seed: int) -> Record:
    policy = ac.fit(logs_of(task), LEARNERS[learner], seed=seed, evaluate=False).policy
    # The same actor, without the critic's say.
    plain = replace(policy, networks=policy.networks.without_chooser())
    scores = {learner: score(task, plain.act)}
    if policy.architecture.chooser:
        scores[f"{learner}, critic-weighted"] = score(task, policy.act)
    return {"scores": scores}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=[*TASKS])
    parser.add_argument("--seeds", type=int, default=2)
    args, path, rows = parser.parse_args(), OUT / "control.jsonl", []
    for task in args.tasks:
        row = {"Task": task, "Logs": round(1000 * logs_of(task).rewards.mean())}
        row["Controller without noise"] = round(score(task, TASKS[task][1]))
        for name in LEARNERS:
            runs = [kept(path, measure, task=task, learner=name, seed=s) for s in range(args.seeds)]
            for way in runs[0]["scores"]:
                row[way] = " / ".join(f"{run['scores'][way]:.0f}" for run in runs)
        rows.append(row)
    print_table(rows)


if __name__ == "__main__":
    main()
