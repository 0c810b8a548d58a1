"""True survival on ICU-Sepsis after 20,000 logged episodes, seen through their measurements.

    python benchmarks/sepsis.py [--learner crr iql] [--seeds 3] [--evaluate]

Needs AFTERCAST_DATA, a folder that holds icu_sepsis/dynamics.npz. Each seed has logs of its own.
"""

import argparse
import time

import numpy as np
from calibration import interval_text
from results import print_table
from worlds import sepsis_chain

import aftercast as ac
from aftercast.learners.settings import LEARNERS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learner", nargs="+", choices=LEARNERS, default=["auto"])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--evaluate", action="store_true")
    args, rows = parser.parse_args(), []
    for seed in range(args.seeds):
        world = sepsis_chain().world(np.random.default_rng(seed), 20_000).without_propensities()
        logs = ac.read_logs(world.frame, **world.roles)
        for name in args.learner:
            began = time.perf_counter()
            run = ac.fit(logs, LEARNERS[name](), discount=1, seed=seed, evaluate=args.evaluate)
            row = {"Learner": name, "Seed": seed, "Seconds": round(time.perf_counter() - began)}
            row["True survival"] = world.truth(run.policy.act).policy
            if run.evaluation:
                row["Estimate"] = interval_text(run.evaluation.to_dict()["policy"])
                row["Verdict"] = run.evaluation.verdict
            rows.append(row | ({"Chosen": run.selection.chosen.name} if run.selection else {}))
    print_table(rows)


if __name__ == "__main__":
    main()
