"""Updates a second of each learner, beside d3rlpy at equal settings.

    python benchmarks/updates.py [--peer-python PYTHON_WITH_D3RLPY]

Networks are plain 2×256 and batches 256, with 17 features and 6 continuous or 8 discrete actions.
Critics are twins, but for discrete CQL. CRR has four baseline draws, and CQL ten from each of three
proposals. Start-up and compiling are excluded, and the libraries take turns.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import jax
import numpy as np
from calibration import print_table
from worlds import random_arrays

import aftercast as ac

FEW_STEPS, PEER_THREADS = 10, (1, 2)
SHARED = {"hidden": (256, 256), "network": "plain", "batch_size": 256, "components": 1}
CONSERVATIVE = SHARED | {"n_step": 1, "penalty": 5, "warm_start": 0, "draws": 10}
LEARNERS = {
    "BC": ac.BC(**SHARED),
    "CRR": ac.CRR(**SHARED, critics=2, baseline_draws=4, n_step=1),
    "IQL": ac.IQL(**SHARED, n_step=1),
    "ReBRAC": ac.ReBRAC(**SHARED, n_step=1, penalty=0.01),
    "CQL": ac.CQL(**CONSERVATIVE),
    "Discrete CQL": ac.CQL(**CONSERVATIVE, critics=1),
}


@contextmanager
def peer(python: str | None) -> Iterator[Callable[..., Any] | None]:
    """Yields a function that runs a task of peer_d3rlpy.py on some arrays, if there is a peer."""
    if python is None:
        yield None
        return
    command, pipe = [python, Path(__file__).with_name("peer_d3rlpy.py")], subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process,
    ):

        def ask(task: str, name: str, arrays: dict[str, Any], **options: Any) -> Any:
            if not (path := Path(folder, f"{name}.npz")).exists():
                np.savez(path, **arrays)
            request = {"task": task, "path": str(path)} | options
            print(json.dumps(request), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
            raise SystemExit("d3rlpy stopped without answering.")

        yield ask


def own_rate(logs: ac.Logs, learner: str, steps: int) -> float:
    """From the difference of two fits, in which everything but the updates cancels."""

    def seconds(count: int) -> float:
        began = time.perf_counter()
        ac.fit(logs, LEARNERS[learner], steps=count, evaluate=False)
        return time.perf_counter() - began

    overhead = min(seconds(FEW_STEPS) for _ in range(2))
    return steps / (seconds(FEW_STEPS + steps) - overhead)


def steps_lasting(logs: ac.Logs, learner: str, seconds: float) -> int:
    """Also compiles the learner."""
    steps = 50
    while not 0 < (rate := own_rate(logs, learner, steps)) < steps * 5:  # too brief to time
        steps *= 4
    return round(rate * seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", help="a Python that can import d3rlpy")
    parser.add_argument("--learners", nargs="+", choices=LEARNERS, default=list(LEARNERS))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.5, help="of each measurement")
    args = parser.parse_args()
    continuous, device = random_arrays(100_000), jax.devices()[0]
    discrete = continuous | {"actions": np.random.default_rng(0).integers(8, size=100_000)}
    rows, versions = [], {f"Aftercast on {device.device_kind}": None}
    with peer(args.peer_python) as ask:
        for learner in args.learners:
            kind, arrays = (
                ("discrete", discrete) if "Discrete" in learner else ("continuous", continuous)
            )
            logs = ac.read_logs(arrays)
            steps, own, theirs = steps_lasting(logs, learner, args.seconds), [], defaultdict(list)
            options = {"learner": learner, "seconds": args.seconds, "gpu": device.platform != "cpu"}
            for _ in range(args.repeats):
                own.append(own_rate(logs, learner, steps))
                for threads in PEER_THREADS if ask else ():
                    answer = ask("update_rate", kind, arrays, threads=threads, **options)
                    theirs[threads].append(answer["rate"])
                    versions[answer["peer"]] = None
            columns = {"Aftercast": own} | {f"d3rlpy, threads: {n}": r for n, r in theirs.items()}
            row = {"Learner": learner} | {
                name: f"{median(rates):,.0f} ({min(rates):,.0f}–{max(rates):,.0f})"
                for name, rates in columns.items()
            }
            if theirs:
                row["Ratio to the better"] = (
                    f"{median(own) / max(map(median, theirs.values())):.1f}×"
                )
            rows.append(row)
    print(f"Updates a second, median (range) of {args.repeats}. {'; '.join(versions)}.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
