"""Fit each log with a whole `aftercast fit` process, and score its policy in Gymnasium.

    python benchmarks/locomotion.py LOGS... [--learner crr iql] [--seeds 0 1 2] [--evaluate]
        [--peer-python PYTHON_WITH_D3RLPY] [--peer NAME COMMAND] [options of fit]

LOGS are files, Minari ids, or folders in which each file is a log. A score of 0 is D4RL's random
policy and 100 its expert. `--evaluate` holds episodes out as a default fit does, and checks
the verdict against rollouts. Each fit compiles afresh. A peer trains its ReBRAC or TD3+BC until
`--peer-seconds` after its process began. Finished fits are kept in the results, and not repeated.
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import gymnasium as gym
import numpy as np
from calibration import interval_text, is_wrong
from peers import add_peer_options, peer, peer_commands
from processes import timed_fit
from results import OUT, Record, kept, print_table
from scipy.stats import spearmanr
from worlds import Array

import aftercast as ac

# D4RL's returns of a random policy and of an expert.
REFERENCES = {
    "Hopper": (-20.272305, 3234.3),
    "HalfCheetah": (-280.178953, 12135.0),
    "Walker2d": (1.629008, 4592.3),
}
SUFFIXES = {".hdf5", ".h5", ".parquet", ".csv", ".npz", ".jsonl"}
FIRST_SEED = 10_000


def expand(source: str) -> list[str]:
    files = sorted(str(file) for file in Path(source).glob("*") if file.suffix in SUFFIXES)
    return files or [source]


def task_of(name: str) -> str | None:
    """The last one named, so that a file's name outweighs its folder's."""
    task = max(REFERENCES, key=lambda task: name.lower().rfind(task.lower()))
    return task if task.lower() in name.lower() else None


def play(act: Callable[[Array], Array], env_id: str, episodes: int) -> list[Array]:
    """Each episode's rewards. Episodes run side by side, to share calls of the policy."""
    envs = [gym.make(env_id) for _ in range(episodes)]
    seen = np.array([env.reset(seed=FIRST_SEED + i)[0] for i, env in enumerate(envs)], np.float32)
    rewards, running = [[] for _ in envs], set(range(episodes))
    while running:
        actions = act(seen)
        for i in sorted(running):
            seen[i], reward, *ends, _ = envs[i].step(actions[i])
            rewards[i].append(reward)
            if any(ends):
                running.remove(i)
    return [np.array(episode) for episode in rewards]


def returns(episodes: list[Array], discount: float) -> Record:
    discounted = [rewards @ discount ** np.arange(len(rewards)) for rewards in episodes]
    return {
        "return": float(np.mean([rewards.sum() for rewards in episodes])),
        "value": float(np.mean(discounted)),
        "error": float(np.std(discounted) / np.sqrt(max(len(episodes) - 1, 1))),
    }


def measure(source: str, env: str, options: list[str], episodes: int, evaluate: bool) -> Record:
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder, "run")
        options = options if evaluate else [*options, "--no-evaluate"]
        seconds, _ = timed_fit(source, run, options, cache=Path(folder, "cache"))
        policy = ac.load_policy(run)
        evaluation = json.loads((run / "evaluation.json").read_text()) if evaluate else None
    logs = ac.read_logs(source, **policy.roles.to_dict())
    return {
        "seconds": seconds,
        "policy": returns(play(policy.act, env, episodes), policy.discount),
        "logged": returns(np.split(logs.rewards, logs.starts[1:-1]), policy.discount),
        "evaluation": evaluation,
    }


def measure_peer(
    source: str, env: str, command: list[str], seconds: float, episodes: int
) -> Record:
    began = time.time()
    with peer(command) as ask:
        steps = ask("fit", path=source, learner="ReBRAC", until=began + seconds)
        seconds = time.time() - began
        played = play(lambda seen: np.array(ask("act", observations=seen.tolist())), env, episodes)
    return {"seconds": seconds, "steps": steps, "policy": returns(played, 0.99)}


def name_of(run: Record) -> str:
    source = Path(run["case"]["source"])
    return source.stem if source.suffix in SUFFIXES else str(source)


def score(run: Record, actor: str) -> float:
    """Where no reference is known, the return stands in."""
    if (task := task_of(run["case"]["env"])) is None:
        return run[actor]["return"]
    random, expert = REFERENCES[task]
    return 100 * (run[actor]["return"] - random) / (expert - random)


def print_scores(runs: dict[str, list[list[Record]]]) -> None:
    """A column for each learner, from its runs of each log: their mean, and their range."""

    def column(logs: list[list[Record]], actor: str) -> list[str]:
        scores = np.array([[score(r, actor) for r in own] for own in logs])
        return [
            f"{row.mean():.1f}" + f" ({row.min():.0f}–{row.max():.0f})" * bool(np.ptp(row))
            for row in (*scores, scores.mean(0))
        ]

    first = next(iter(runs.values()))
    columns = {
        "Logs": [*(name_of(own[0]) for own in first), "Mean", "Seconds, median and longest"],
        "As logged": [*column(first, "logged"), None],
    }
    for learner, logs in runs.items():
        seconds = [run["seconds"] for own in logs for run in own]
        columns[learner] = [
            *column(logs, "policy"),
            f"{np.median(seconds):.0f}, {max(seconds):.0f}",
        ]
    print_table(
        [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    )


def print_verdicts(runs: list[Record]) -> None:
    rows = []
    for run in runs:
        evaluation, gain = run["evaluation"], run["policy"]["value"] - run["logged"]["value"]
        error = np.hypot(run["policy"]["error"], run["logged"]["error"])
        rows.append(
            {
                "Logs": name_of(run),
                "Score": round(score(run, "policy"), 1),
                "Verdict": evaluation["verdict"],
                "Wrong": "yes" if is_wrong(evaluation["verdict"], gain) else "no",
                "Estimated gain": interval_text(evaluation["gain"], 1),
                "True gain ± SE": f"{gain:.1f} ± {error:.1f}",
                "Estimated value": evaluation["policy"]["value"],
                "True value": run["policy"]["value"],
                "Seconds": round(run["seconds"], 1),
            }
        )
    print_table(rows)
    comparisons = [
        (
            (run["evaluation"]["policy"]["value"], run["policy"]["value"]),
            (run["evaluation"]["policy"]["value"], run["policy"]["return"]),
            (run["evaluation"]["gain"]["value"], run["policy"]["value"] - run["logged"]["value"]),
        )
        for run in runs
    ]
    truths = ("discounted returns", "undiscounted returns", "gains")
    for truth, pairs in zip(truths, zip(*comparisons, strict=True), strict=True):
        if len(known := [pair for pair in pairs if pair[0] is not None]) > 2:
            correlation = spearmanr(known).statistic
            print(f"- Rank correlation with true {truth}: {correlation:.2f} ({len(known)} logs)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("logs", nargs="+")
    parser.add_argument("--env", help="a Gymnasium id; by default it follows from each log's name")
    parser.add_argument("--learner", nargs="+", default=["auto"])
    parser.add_argument("--seeds", nargs="+", default=["0"])
    add_peer_options(parser)
    parser.add_argument("--peer-seconds", type=float, default=60)
    parser.add_argument("--episodes", type=int, default=10)
    parser.add_argument("--evaluate", action="store_true")
    parser.add_argument("--out", type=Path, default=OUT / "locomotion.jsonl")
    args, more = parser.parse_known_args()
    sources = [source for given in args.logs for source in expand(given)]
    for source in sources:
        if not (args.env or task_of(source)):
            parser.error(f"{source} names none of {', '.join(REFERENCES)}. Add --env.")

    def result(measure: Callable[..., Record], source: str, **more: object) -> Record:
        env = args.env or f"{task_of(source)}-v5"
        return kept(args.out, measure, source=source, env=env, episodes=args.episodes, **more)

    def own(source: str, learner: str, seed: str) -> Record:
        options = ["--learner", learner, "--seed", seed, *more]
        return result(measure, source, options=options, evaluate=args.evaluate)

    runs = {
        learner: [[own(source, learner, seed) for seed in args.seeds] for source in sources]
        for learner in args.learner
    }
    rivals = {
        name: [
            [result(measure_peer, s, command=command, seconds=args.peer_seconds)] for s in sources
        ]
        for name, command in peer_commands(args).items()
    }
    print_scores(runs | rivals)
    for logs in runs.values() if args.evaluate else ():
        print_verdicts([run for seeds in logs for run in seeds])


if __name__ == "__main__":
    main()
