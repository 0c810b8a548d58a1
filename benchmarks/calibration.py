"""Do the verdict and its interval hold? Default fits in worlds whose truth is known.

    python benchmarks/calibration.py [--families mdp bandit] [--runs 5] [--seed 0] [--shard 1/2]
        [--learner crr]

Each run adds a line to the results, so a stopped study resumes and shards can share the file.
The ICU-Sepsis families need AFTERCAST_DATA, a folder that holds icu_sepsis/dynamics.npz.
"""

import argparse
import sys
import time
import traceback
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from results import OUT, Record, add_record, print_table, read_records
from worlds import DATA, FAMILIES, World, make_world

import aftercast as ac
from aftercast.evaluation.holdout import split
from aftercast.learners.settings import LEARNERS
from aftercast.policy.acting import deploy
from aftercast.training.trainer import Trainer

LARGE_GAIN = 0.2


def interval_text(interval: Record, digits: int = 3) -> str:
    value, low, high = (
        "–" if interval[end] is None else f"{interval[end]:.{digits}f}"
        for end in ("value", "low", "high")
    )
    return f"{value} [{low}, {high}]"


def is_wrong(verdict: str, gain: float) -> bool:
    return (verdict == "better" and gain <= 0) or (verdict == "worse" and gain >= 0)


def measure(family: str, index: int, seed: int, learner: str) -> Record:
    world = make_world(family, index, seed)
    logs = ac.read_logs(world.frame, **world.roles)
    began = time.perf_counter()
    run = ac.fit(logs, LEARNERS[learner](), discount=world.discount, seed=seed + index)
    seconds = time.perf_counter() - began
    truth = world.truth(run.policy.act)
    # Rounded, so that where no action matters the gain is exactly zero.
    gain = round(truth.policy - truth.logged, 10)
    return {
        "kind": world.kind,
        "rows": len(logs),
        "episodes": logs.summary()["episodes"],
        "spread": world.spread(),
        "seconds": seconds,
        "truth": truth._asdict() | {"gain": gain},
        "evaluation": run.evaluation.to_dict(),
        "chosen": run.selection and run.selection.chosen.name,
        "rivals": run.selection and rivals(run, logs, world) | {run.selection.chosen.name: gain},
    }


def rivals(run: ac.Run, logs: ac.Logs, world: World) -> dict[str, float]:
    """The true gain of each candidate that Auto passed over, had it been the one to be trained."""
    training, _ = split(logs, world.discount, None)
    trainer, gains = Trainer(training, world.discount, run.seed), {}
    for candidate in run.selection.candidates:
        if candidate is not run.selection.chosen:
            policy = deploy(trainer.train(candidate.learner), training, world.discount, None)
            truth = world.truth(policy.act)
            gains[candidate.name] = round(truth.policy - truth.logged, 10)
    return gains


def print_regrets(runs: list[Record]) -> None:
    """Where no candidate gains a fiftieth of the returns' spread, there is nothing to regret."""
    runs = [run for run in runs if max((run.get("rivals") or {0: 0}).values()) > run["spread"] / 50]
    regrets = defaultdict(list)
    for run in runs:
        best = max(run["rivals"].values())
        for name, gain in ({"Auto": run["truth"]["gain"]} | run["rivals"]).items():
            regrets[name].append(1 - gain / best)
    print_table(
        [
            {"Learner": name, "Runs": len(each), "Chosen": sum(r["chosen"] == name for r in runs)}
            | {"Mean regret": f"{np.mean(each):.0%}", "Worst": f"{max(each):.0%}"}
            for name, each in regrets.items()
        ]
    )


def width(interval: Record) -> float | None:
    low, high = interval["low"], interval["high"]
    return None if low is None or high is None else high - low


def covers(run: Record) -> bool:
    """A missing bound excludes nothing."""
    low, high = (run["evaluation"]["gain"][end] for end in ("low", "high"))
    gain = run["truth"]["gain"]
    return (low is None or low <= gain) and (high is None or gain <= high)


def share(outcomes: Iterable[bool]) -> str | None:
    hits = list(outcomes)
    return f"{np.mean(hits):.0%} ({sum(hits)}/{len(hits)})" if hits else None


def summary(name: str, runs: list[Record]) -> Record:
    def said(verdict: str, among: Iterable[Record]) -> str | None:
        return share(run["evaluation"]["verdict"] == verdict for run in among)

    widths = [(run, width(run["evaluation"]["gain"])) for run in runs]
    bounded = [(run, size) for run, size in widths if size is not None]
    relative = [size / run["spread"] for run, size in bounded]
    large = (r for r in runs if r["truth"]["gain"] >= LARGE_GAIN * abs(r["truth"]["logged"]))
    return {
        "Family": name,
        "Runs": len(runs),
        "Coverage": share(map(covers, runs)),
        "Among bounded": share(covers(run) for run, _ in bounded),
        "Without bounds": share(size is None for _, size in widths),
        "Median width / SD of returns": f"{np.median(relative):.2f}" if relative else None,
        '"Better", gain ≤ 0': said("better", (r for r in runs if r["truth"]["gain"] <= 0)),
        '"Worse", gain ≥ 0': said("worse", (r for r in runs if r["truth"]["gain"] >= 0)),
        f'"Better", gain ≥ {LARGE_GAIN:.0%}': said("better", large),
        "Median seconds": f"{np.median([run['seconds'] for run in runs]):.0f}",
    }


def outcome(run: Record) -> Record:
    return {
        "Run": f"{run['family']} {run['index']}",
        "World": run["kind"],
        "Basis": run["evaluation"]["basis"],
        "Verdict": run["evaluation"]["verdict"],
        "Estimated gain": interval_text(run["evaluation"]["gain"]),
        "True gain": f"{run['truth']['gain']:.3f}",
    }


def survival(run: Record) -> Record:
    estimate, truth = run["evaluation"]["policy"], run["truth"]["policy"]
    return outcome(run) | {
        "True survival": truth,
        "Error": None if estimate["value"] is None else estimate["value"] - truth,
        "Width": width(estimate),
    }


def print_tables(runs: list[Record]) -> None:
    runs = sorted(runs, key=lambda run: (list(FAMILIES).index(run["family"]), run["index"]))
    confounded = [run for run in runs if run["family"].startswith("confounded")]
    sound = [run for run in runs if run not in confounded]
    groups = {name: [run for run in sound if run["family"] == name] for name in FAMILIES}
    tables = {
        "Calibration": [summary(n, g) for n, g in (groups | {"All": sound}).items() if g],
        "ICU-Sepsis": [survival(run) for run in runs if run["family"].startswith("sepsis")],
        "A hidden cause": [outcome(run) for run in confounded],
        "Intervals that missed": [outcome(run) for run in sound if not covers(run)],
    }
    for title, rows in tables.items():
        if rows:
            print(f"### {title}\n")
            print_table(rows)
    print_regrets(sound)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--runs", type=int, default=sys.maxsize, help="at most, in each family")
    parser.add_argument("--seed", type=int, default=0, help="each seed has worlds of its own")
    parser.add_argument("--shard", default="1/1", help="I/N: the I-th of N processes, from 1")
    parser.add_argument("--learner", choices=LEARNERS, default="auto")
    parser.add_argument("--table", action="store_true", help="only print the results so far")
    parser.add_argument("--out", type=Path, default=OUT / "calibration.jsonl")
    args = parser.parse_args()
    shard, shards = map(int, args.shard.split("/"))
    if not 1 <= shard <= shards:
        parser.error("--shard counts from 1, as in 1/2 and 2/2")
    counts = {family: min(FAMILIES[family].runs, args.runs) for family in args.families}
    cases = [(family, index) for family, count in counts.items() for index in range(count)]
    # Families advance together, so that a partial study is balanced.
    cases.sort(key=lambda case: (case[1] + 0.5) / counts[case[0]])

    study = {"seed": args.seed, "learner": args.learner}

    def finished() -> dict[tuple[str, int], Record]:
        runs = (run for run in read_records(args.out) if run.items() >= study.items())
        return {case: run for run in runs if (case := (run["family"], run["index"])) in cases}

    failed = []
    for family, index in [] if args.table else cases[shard - 1 :: shards]:
        if (family, index) in finished() or (family.startswith("sepsis") and DATA is None):
            continue
        try:
            run = {"family": family, "index": index} | study
            run |= measure(family, index, **study)
        except Exception:  # One fault should not cost the other runs. Resuming retries it.
            traceback.print_exc()
            failed.append(f"{family} {index}")
            continue
        add_record(args.out, run)
        print(*outcome(run).values(), f"{run['seconds']:.0f} s", sep=" · ", file=sys.stderr)
    runs = list(finished().values())
    print(f"{len(runs)} of {len(cases)} runs, seed {args.seed}.\n")
    print_tables(runs)
    if failed:
        sys.exit(f"These runs failed: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
