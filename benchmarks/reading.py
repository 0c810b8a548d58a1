"""Time and peak memory of `read_logs` on large files, each in a process of its own.

    python benchmarks/reading.py [--rows 1000000 10000000] [--layouts parquet shuffled csv]

The files have 20 features in float64, and are written to a temporary folder.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl

from aftercast.logs import read_logs

FEATURES, EPISODE_LENGTH = 20, 100
LAYOUTS = ("parquet", "shuffled", "csv")


def write(path: Path, rows: int, shuffled: bool) -> None:
    rng = np.random.default_rng(0)
    episode, step = np.divmod(
        rng.permutation(rows) if shuffled else np.arange(rows), EPISODE_LENGTH
    )
    frame = pl.DataFrame(
        {f"obs_{i}": rng.standard_normal(rows) for i in range(FEATURES)}
        | {"episode": episode, "step": step, "terminal": step == EPISODE_LENGTH - 1}
        | {"action": rng.integers(0, 5, rows), "reward": rng.standard_normal(rows)}
    )
    if path.suffix == ".csv":
        frame.write_csv(path, float_precision=6)
    else:
        frame.write_parquet(path)


def measure(path: Path) -> tuple[float, int, int]:
    """Seconds, the bytes of the arrays that were read, and the process's peak bytes."""
    start = time.perf_counter()
    logs = read_logs(path, time="step")
    seconds = time.perf_counter() - start
    arrays = (logs.observations.numbers, logs.actions, logs.rewards, logs.following, logs.terminal)
    size = sum(array.nbytes for array in (*arrays, logs.time))
    return seconds, size, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--layouts", nargs="+", choices=LAYOUTS, default=["parquet", "shuffled"])
    args = parser.parse_args()
    print("| Layout | Rows | Seconds | Arrays, MB | Peak, MB | Peak / arrays |")
    print("|---|---|---|---|---|---|")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        for layout in args.layouts:
            for rows in args.rows:
                path = Path(folder, "logs.csv" if layout == "csv" else "logs.parquet")
                fresh.submit(write, path, rows, layout == "shuffled").result()
                seconds, size, peak = fresh.submit(measure, path).result()
                print(
                    f"| {layout} | {rows:,} | {seconds:.1f} | {size / 1e6:,.0f} "
                    f"| {peak / 1e6:,.0f} | {peak / size:.1f} |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
