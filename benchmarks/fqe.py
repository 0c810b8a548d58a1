"""Error and time of `evaluate` beside d3rlpy's fitted Q evaluation.

    python benchmarks/fqe.py [--peer-python PYTHON_WITH_D3RLPY]

In each world, a policy is fitted to half of the episodes and both libraries judge it on the rest.
Aftercast's time covers all of its estimators and any compiling. d3rlpy has no stopping rule, so it
is read after several numbers of updates.
"""

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from calibration import interval_text
from peers import add_peer_options, peer, peer_commands
from results import Record, print_table
from worlds import World, control, random_chain

import aftercast as ac


def peer_arrays(world: World, rows: pl.DataFrame, policy: ac.Policy) -> dict[str, Any]:
    actions = rows[world.roles["action"]].to_numpy()
    actions = actions.astype(np.float32) if actions.ndim == 2 else actions
    return {
        "observations": rows.select(r"^x\d+$").to_numpy(order="c").astype(np.float32),
        "actions": actions,
        "rewards": rows["reward"].to_numpy().astype(np.float32),
        "terminals": rows["terminal"].to_numpy(),
        "timeouts": np.zeros(len(rows), bool),
        "first": rows["step"].to_numpy() == 0,
        "chosen": policy.act(rows).reshape(actions.shape).astype(actions.dtype),
    }


def compare(name: str, world: World, peers: dict[str, list[str]], steps: int) -> list[Record]:
    training, judging = (world.frame.filter(pl.col("episode") % 2 == half) for half in (0, 1))
    logs = ac.read_logs(training, **world.roles)
    policy = ac.fit(logs, ac.CRR(), discount=world.discount, evaluate=False).policy
    truth, logs = world.truth(policy.act).policy, ac.read_logs(judging, **world.roles)

    def row(method: str, found: Record, seconds: float | None) -> Record:
        return {
            "World": name,
            "Method": method,
            "Truth": truth,
            "Estimate": interval_text({"low": None, "high": None} | found),
            "Error": None if found["value"] is None else f"{found['value'] - truth:+.3f}",
            "Seconds": seconds and round(seconds, 1),
        }

    began = time.perf_counter()
    evaluation = ac.evaluate(policy, logs).to_dict()
    rows = [row("Aftercast", evaluation["policy"], time.perf_counter() - began)]
    if "fqe" in evaluation["estimators"]:
        rows.append(row("Aftercast, its FQE alone", evaluation["estimators"]["fqe"], None))
    options = {"discount": world.discount, "checkpoints": [steps // 4, steps // 2, steps]}
    for library, command in peers.items():
        with tempfile.TemporaryDirectory() as folder, peer(command) as ask:
            np.savez(path := Path(folder, "logs.npz"), **peer_arrays(world, judging, policy))
            for found in ask("fitted_q", path=str(path), **options) or ():
                rows.append(row(f"{library}, {found['steps']:,} updates", found, found["seconds"]))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_options(parser)
    parser.add_argument("--peer-steps", type=int, default=10_000)
    parser.add_argument("--episodes", type=int, default=2000, help="to train on, and to judge on")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    rng, episodes = np.random.default_rng(args.seed), 2 * args.episodes
    worlds = {
        "Discrete": random_chain(rng, 1.0, blurred=True, ending=0.1).world(rng, episodes),
        "Continuous": control(rng, episodes, 1.0, ending=0.1),
    }
    peers = peer_commands(args)
    tables = [compare(name, world, peers, args.peer_steps) for name, world in worlds.items()]
    print_table([row for table in tables for row in table])


if __name__ == "__main__":
    main()
