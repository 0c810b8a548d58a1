"""Training from a store that is four times a memory cap, beside the same logs in memory.

    python benchmarks/stores.py [--cap-mb 1300] [--steps 10000]

Linux only. Each step runs in a process of its own, whose peak resident memory includes the pages
that it maps. The store is evicted from the page cache first, so its shards come from the disk.
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import polars as pl
from results import print_table

import aftercast as ac

FEATURES, PARTS, LENGTH, FILE_ROWS = 60, 6, 100, 500_000
ROW_BYTES = 4 * (FEATURES + PARTS) + 13


def write(folder: Path, files: int) -> None:
    rng = np.random.default_rng(0)
    frame = pl.DataFrame(
        {
            "obs": rng.standard_normal((FILE_ROWS, FEATURES), np.float32),
            "action": rng.random((FILE_ROWS, PARTS), np.float32),
            "reward": rng.standard_normal(FILE_ROWS),
            "terminal": np.arange(FILE_ROWS) % LENGTH == LENGTH - 1,
        }
    )
    frame.write_parquet(first := folder / "0.parquet", compression="uncompressed", mkdir=True)
    for index in range(1, files):
        (folder / f"{index}.parquet").hardlink_to(first)


def peak() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000


def convert(source: Path, out: Path) -> dict[str, object]:
    began = time.perf_counter()
    store = ac.convert(source, out)
    return {
        "Rows": f"{len(store):,}",
        "Seconds": round(time.perf_counter() - began),
        "Peak MB": peak(),
    }


def evict(folder: Path) -> int:
    """Also gives its size in bytes."""
    os.sync()
    for path in (files := list(folder.rglob("*.npy"))):
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return sum(path.stat().st_size for path in files)


def train(source: Path, stored: bool, steps: int) -> dict[str, object]:
    logs, marks, began = (ac.Store if stored else ac.read_logs)(source), [], time.perf_counter()

    def mark(record: dict[str, int]) -> None:
        marks.append((record["step"], time.perf_counter()))

    ac.fit(logs, ac.CRR(members=1), steps=steps, evaluate=False, callback=mark)
    done, seconds = np.subtract(marks[-1], marks[0])
    whole = {"Rows": f"{len(logs):,}", "Seconds": round(time.perf_counter() - began)}
    return whole | {"Peak MB": peak(), "Updates a second": round(done / seconds)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cap-mb", type=int, default=1300)
    parser.add_argument("--steps", type=int, default=10_000)
    args = parser.parse_args()
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh,
    ):
        files, store = Path(folder, "files"), Path(folder, "store")
        fresh.submit(write, files, -(-4_000_000 * args.cap_mb // (ROW_BYTES * FILE_ROWS))).result()
        rows = [{"Work": "convert"} | fresh.submit(convert, files, store).result()]
        size = evict(store)
        # A small table is the harder rival, since more of it stays in the processor's cache.
        for name, source in ("the store", store), ("one file, in memory", files / "0.parquet"):
            found = fresh.submit(train, source, source == store, args.steps).result()
            rows.append({"Work": f"fit from {name}"} | found)
    print(f"The store is {size / 1e6:,.0f} MB, and the cap {args.cap_mb:,} MB.\n")
    print_table(rows)


if __name__ == "__main__":
    main()
