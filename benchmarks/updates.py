"""Updates a second of each learner, beside peers at equal settings.

    python benchmarks/updates.py [--peer-python PYTHON_WITH_D3RLPY] [--peer NAME COMMAND]

Networks are plain 2×256 and batches 256, with 17 features and 6 continuous or 8 discrete actions.
Critics are twins, but for discrete CQL. CRR has four baseline draws, and CQL ten from each of three
proposals. Pixels are 84×84×4, through the convolutions of Mnih et al. (2015), in batches of 32.
Start-up and compiling are excluded, and the libraries take turns.
"""

import argparse
import math
import re
import tempfile
import time
import timeit
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

import jax
import numpy as np
from peers import add_peer_options, peer, peer_commands
from results import print_table
from worlds import random_arrays

import aftercast as ac
from aftercast.training import loop
from aftercast.training.runtime import training_precision

SHARED = {"hidden": (256, 256), "network": "plain", "batch_size": 256, "components": 1}
CONSERVATIVE = SHARED | {"n_step": 1, "penalty": 5, "warm_start": 0, "draws": 10}
PIXELS = {"convolutions": ((32, 8, 4), (64, 4, 2), (64, 3, 1)), "hidden": (64,), "shift": 0}
PIXELS |= {"batch_size": 32}
LEARNERS = {
    "BC": ac.BC(**SHARED),
    "CRR": ac.CRR(**SHARED, critics=2, baseline_draws=4, n_step=1),
    "IQL": ac.IQL(**SHARED, n_step=1),
    "ReBRAC": ac.ReBRAC(**SHARED, n_step=1, penalty=0.01),
    "CQL": ac.CQL(**CONSERVATIVE),
    "Discrete CQL": ac.CQL(**CONSERVATIVE, critics=1),
    "Discrete BC, pixels": ac.BC(**SHARED | PIXELS),
    "Discrete CQL, pixels": ac.CQL(**CONSERVATIVE | PIXELS, critics=1),
    # No peer has anything like these.
    "CRR, defaults": ac.CRR(members=1),
    "CRR, defaults, history=8": ac.CRR(members=1, history=8),
}


def compiled(logs: ac.Logs, learner: str) -> tuple[Callable[[int], float], float]:
    """A function that times so many updates of the learner's loop; and one update's operations."""
    with mock.patch.object(loop, "advance", wraps=loop.advance) as spy:
        ac.fit(logs, LEARNERS[learner], steps=2, evaluate=False)
    *arguments, _, batch_size, mesh = spy.call_args.args

    def seconds(steps: int) -> float:
        began = time.perf_counter()
        with jax.default_matmul_precision(training_precision()):
            jax.block_until_ready(loop.advance(*arguments, (0, steps), batch_size, mesh))
        return time.perf_counter() - began

    with jax.default_matmul_precision(training_precision()):
        program = loop.advance.lower(*spy.call_args.args).compile().as_text()
    return seconds, product_operations(program)


def product_operations(program: str) -> float:
    """In the matrix products of XLA's compiled text. Where updates alternate, each counts half."""
    shapes = dict(re.findall(r"(%\S+) = \w+\[([\d,]+)\]", program))
    products = re.findall(r"(%\S+) = \S+ dot\((%[^,]+),.*lhs_contracting_dims=\{(\d)\}", program)
    total = sum(
        2 * math.prod(map(int, [*shapes[result].split(","), shapes[left].split(",")[int(axis)]]))
        for result, left, axis in products
    )
    return total / (2 if " conditional(" in program else 1)


def peak_operations() -> float:
    """A second, in a large matrix product."""
    matrix = jax.device_put(np.ones((2048, 2048), np.float32))
    with jax.default_matmul_precision(training_precision()):
        product = jax.jit(jax.numpy.dot)
        times = timeit.repeat(lambda: product(matrix, matrix).block_until_ready(), number=1)
    return 2 * 2048**3 / min(times)


def data_for(learner: str) -> tuple[str, dict[str, Any]]:
    rng, pixels = np.random.default_rng(0), "pixels" in learner
    arrays = random_arrays(rows := 3000 if pixels else 100_000)
    if pixels:
        del arrays["next_observations"]
        arrays["observations"] = rng.integers(256, size=(rows, 4, 84, 84), dtype=np.uint8)
    if "Discrete" in learner:
        arrays["actions"] = rng.integers(8, size=rows)
    return f"{pixels}-{'Discrete' in learner}", arrays


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_peer_options(parser)
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=1, help="of each measurement")
    args = parser.parse_args()
    device, peak = jax.devices()[0], peak_operations()
    rows = []
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        peers = {name: stack.enter_context(peer(c)) for name, c in peer_commands(args).items()}
        for learner in args.learners:
            kind, arrays = data_for(learner)
            if not (path := Path(folder, f"{kind}.npz")).exists():
                np.savez(path, **arrays)
            seconds, operations = compiled(ac.read_logs(arrays), learner)
            steps, own, theirs = round(args.seconds * 10 / seconds(10)), [], defaultdict(list)
            options = {"path": str(path), "learner": learner, "seconds": args.seconds}
            for _ in range(args.repeats):
                own.append(steps / seconds(steps))
                for name, ask in peers.items():
                    if rate := ask("update_rate", gpu=device.platform != "cpu", **options):
                        theirs[name].append(rate)
            row = {"Learner": learner, "Aftercast": round(median(own))}
            for name in peers:
                rate = median(theirs[name]) if theirs[name] else None
                row[name] = rate and f"{rate:,.0f} ({median(own) / rate:.1f}×)"
            if device.platform == "cpu" and "history" not in learner:  # whose steps are a loop
                row["GFLOP"] = f"{operations / 1e9:.2f}"
                row["Share of peak"] = f"{operations * median(own) / peak:.0%}"
            rows.append(row)
    print(f"Matrix products peak at {peak / 1e9:,.0f} GFLOP/s.")
    print(f"Updates a second, the median of {args.repeats} turns on {device.device_kind}.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
