"""How long one decision takes, with default networks and 17 observed numbers.

    taskset -c 0 python benchmarks/acting.py [--peer-python PYTHON_WITH_D3RLPY]

Weights do not affect the time, so each policy is trained for only a few steps.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

COLUMNS, ACTIONS, ROWS, CALLS = 17, 6, 2000, 5000
KINDS = ("discrete", "continuous")


def arrays(kind):
    rng = np.random.default_rng(0)
    observations = rng.normal(size=(ROWS, COLUMNS)).astype(np.float32)
    discrete = kind == "discrete"
    actions = rng.integers(ACTIONS, size=ROWS) if discrete else rng.uniform(-1, 1, (ROWS, ACTIONS))
    return observations, actions, rng.normal(size=ROWS)


def report(way, kind, function, rows, calls=CALLS):
    times = np.empty(calls + calls // 10)
    for i in range(len(times)):
        row = rows[i % len(rows)]
        start = time.perf_counter()
        function(row)
        times[i] = 1e6 * (time.perf_counter() - start)
    low, middle, high = np.quantile(times[-calls:], [0, 0.5, 0.99])
    print(f"| {way} | {kind} | {middle:,.1f} | {low:,.1f} | {high:,.1f} |", flush=True)


def ours(kind):
    import onnxruntime
    import polars as pl

    import aftercast as ac

    observations, actions, rewards = arrays(kind)
    table = {"observation": observations, "action": actions, "reward": rewards}
    policy = ac.fit(ac.read_logs(table, one_step=True), ac.CRR(), steps=10, evaluate=False).policy
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    with tempfile.TemporaryDirectory() as folder:
        policy.export(path := Path(folder, "policy.onnx"))
        session = onnxruntime.InferenceSession(path, options)
    rows = list(observations[:, None])
    report("ONNX file", kind, lambda row: session.run(None, {"observation": row}), rows)
    report("`policy.act`, array", kind, policy.act, rows)
    frames = [pl.DataFrame({"observation": row}) for row in rows[:100]]
    report("`policy.act`, frame", kind, policy.act, frames, CALLS // 10)
    report(f"`policy.act`, {ROWS:,} rows at once", kind, policy.act, [observations], 100)


def theirs(kind):
    import d3rlpy
    import structlog
    import torch

    structlog.configure(logger_factory=structlog.ReturnLoggerFactory())
    torch.set_num_threads(1)
    observations, actions, rewards = arrays(kind)
    config = d3rlpy.algos.DiscreteCQLConfig if kind == "discrete" else d3rlpy.algos.CRRConfig
    learner = config().create(device="cpu:0")
    learner.build_with_dataset(
        d3rlpy.dataset.MDPDataset(observations, actions, rewards, np.ones(ROWS))
    )
    report("d3rlpy `predict`, its defaults", kind, learner.predict, list(observations[:, None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="A Python that has d3rlpy.")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if not arguments.as_peer:
        print(
            "| Through | Action | Median, µs | Fastest | 99th percentile |\n|---|---|---|---|---|"
        )
    for kind in KINDS:
        (theirs if arguments.as_peer else ours)(kind)
    if arguments.peer_python:
        subprocess.run([arguments.peer_python, __file__, "--as-peer"], check=True)
    if not arguments.as_peer:
        print(f"\nLoad average: {os.getloadavg()[0]:.1f}")
