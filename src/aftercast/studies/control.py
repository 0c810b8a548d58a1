"""Figures 6 and 7: one-step RL and CQL on continuous control, watched as they train."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from aftercast.errors import InputError
from aftercast.learners.checks import require_count
from aftercast.learners.settings import CQL, Learner, OneStep
from aftercast.logs import Logs, printable, read_logs
from aftercast.policy.acting import Policy, deploy
from aftercast.simulators import gym
from aftercast.studies.data import Result
from aftercast.training.trainer import Trained, Trainer

DISCOUNT = 0.99
# Later rewards are worth under a hundredth of the return.
HORIZON = 460
POINTS, EPISODES, SAMPLED_ROWS = 10, 5, 10_000
_TASKS = ("HalfCheetah", "Hopper", "Walker2d", "Humanoid", "Swimmer", "Ant")


@dataclass(frozen=True)
class Budget:
    steps: int = 15_000  # of each learner
    seeds: int = 1
    hidden: tuple[int, ...] | None = None
    warm_start: float = CQL.warm_start
    draws: int = CQL.draws

    def __post_init__(self) -> None:
        require_count("steps", self.steps, least=200)
        require_count("seeds", self.seeds)


# The paper gives its warm start and its seeds. The rest is the custom of the D4RL benchmark.
PAPER = Budget(1_000_000, 5, (256, 256, 256), warm_start=0.05, draws=10)


def measure(sources: Sequence[str], envs: Sequence[str], budget: Budget, seed: int) -> Result:
    """`envs` has a Gymnasium id for all of the logs or for each; or is empty, to go by name."""
    if len(envs) not in (0, 1, len(sources)):
        raise InputError(f"Give --env once, or once for each of the {len(sources)} logs.")
    envs = [envs[i % len(envs)] if envs else _env_of(each) for i, each in enumerate(sources)]
    # Every mistake shows before the first of many minutes is spent.
    datasets = [_checked(source, env) for source, env in zip(sources, envs, strict=True)]
    learners = {
        "One-step RL": OneStep(n_step=1, hidden=budget.hidden, selective=False),
        # With the uniform prior nothing but the critic holds the actor, which is the paper's point.
        "CQL": CQL(
            prior="uniform",
            selective=False,
            n_step=1,
            hidden=budget.hidden,
            warm_start=budget.warm_start,
            draws=budget.draws,
        ),
    }
    runs = [
        {
            "name": Path(source).stem if Path(source).is_file() else source,
            "env": env,
            "learners": {
                name: [_run(logs, env, learner, budget, seed + i) for i in range(budget.seeds)]
                for name, learner in learners.items()
            },
        }
        for source, env, logs in zip(sources, envs, datasets, strict=True)
    ]
    return {"seed": seed, "budget": asdict(budget), "discount": DISCOUNT, "logs": runs}


def values_summary(result: Result) -> str:
    def count(learner: str, sign: int) -> int:
        gaps = (
            np.mean([run["predicted"][-1] - run["actual"][-1] for run in each["learners"][learner]])
            for each in result["logs"]
        )
        return sum(bool(sign * gap > 0) for gap in gaps)

    return (
        f"at the end, one-step RL underestimates its return on {count('One-step RL', -1)} of "
        f"{len(result['logs'])} logs, and CQL overestimates on {count('CQL', 1)}"
    )


def errors_summary(result: Result) -> str:
    falls = 0
    for each in result["logs"]:
        runs = each["learners"]["CQL"]
        errors = np.mean([run["error"] for run in runs], 0)
        after = errors[np.array(runs[0]["steps"]) > runs[0]["improving_from"]]
        falls += bool(after[-1] < after[0])
    return (
        f"after the warm start, CQL's action error falls on {falls} of {len(result['logs'])} logs"
    )


def _run(logs: Logs, env: str, learner: Learner, budget: Budget, seed: int) -> Result:
    trainer, points = Trainer(logs, DISCOUNT, seed), list[dict[str, float]]()
    rows = np.random.default_rng(0).choice(len(logs), min(len(logs), SAMPLED_ROWS), replace=False)
    sample = logs.take(np.isin(np.arange(len(logs)), rows))
    start = sum(trainer.steps_of(learner, budget.steps)[:-1])

    def watch(step: int, trained: Trained) -> None:
        latest = points[-1]["steps"] if points else 0
        begins = latest <= start <= step
        if step - latest >= budget.steps / POINTS or step == budget.steps or begins:
            policy = deploy(trained, sample, DISCOUNT, np.empty(0, np.uint64))
            error = np.mean((policy.choose(sample)[: len(sample)] - sample.actions) ** 2)
            points.append({"steps": step, "error": float(error)} | _returns(policy, env, seed))

    trainer.train(learner, budget.steps, watch)
    return {name: [point[name] for point in points] for name in points[0]} | {
        "improving_from": start
    }


def _returns(policy: Policy, env: str, seed: int) -> dict[str, float]:
    """What the critic expects at the start of some episodes, and what they then earn."""
    steps = gym.play(env, policy, EPISODES, seed, sample=False, longest=HORIZON)
    episodes = steps.partition_by("episode_id")
    starts = np.array([each["observation"][0] for each in episodes])
    earned = [each["reward"].to_numpy() @ DISCOUNT ** np.arange(len(each)) for each in episodes]
    predicted = policy.q_values(starts, policy.act(starts))
    return {"predicted": float(predicted.mean()), "actual": float(np.mean(earned))}


def _env_of(source: str) -> str:
    """The last task named, so that a file's name outweighs its folder's."""
    words = source.lower().replace("-", "/").replace("_", "/").replace(".", "/").split("/")
    tasks = [task for word in words for task in _TASKS if word == task.lower()]
    if not tasks:
        raise InputError(f"{printable(source)} names none of {', '.join(_TASKS)}. Add --env.")
    return f"{tasks[-1]}-v5"


def _checked(source: str, env: str) -> Logs:
    logs, steps = read_logs(source), gym.play(env, None, 1, 0, sample=True, longest=1)
    if logs.schema.action.kind != "continuous" or logs.rewards is None:
        raise InputError(f"{logs.source}: these figures need continuous actions and rewards.")
    widths = [np.size(steps[name][0]) for name in ("observation", "action")]
    if widths != [logs.observations.numbers.shape[1], logs.actions.shape[1]]:
        raise InputError(
            f"{logs.source} does not fit {env}, which has {widths[0]} observed numbers and "
            f"{widths[1]} in its action. Change --env."
        )
    return logs
