"""Peak memory of a whole `aftercast fit` process on a million transitions of 17 features.

python benchmarks/memory.py [--rows 1000000] [any option of `aftercast fit`]
"""

import argparse
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import h5py
from processes import timed_fit
from results import print_table
from worlds import random_arrays


def write(path: Path, rows: int) -> None:
    with h5py.File(path, "w") as file:
        file.update(random_arrays(rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--rows", type=int, default=1_000_000)
    args, options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        logs = Path(folder, "logs.hdf5")
        # A child's peak starts from its parent's, so this process never holds the data.
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            pool.submit(write, logs, args.rows).result()
        seconds, peak = timed_fit(logs, Path(folder, "run"), options)
    chosen = " ".join(options) or "defaults"
    print_table(
        [{"Rows": f"{args.rows:,}", "Options": chosen, "Seconds": seconds, "Peak GB": peak}]
    )


if __name__ == "__main__":
    main()
