"""Times every feature as a whole process, through the command and through Python, beside peers.

    python benchmarks/speed.py [--groups read use] [--only CRR] [--seed 1] [--all-pairs]
        [--peer-python PYTHON_WITH_D3RLPY] [--peer NAME COMMAND]

Cold is with no compiled programs kept, and warm is the same process again. The large input has
ten times the rows. Finished measurements are kept in the results, and not repeated.
"""

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from itertools import groupby
from pathlib import Path

from peers import add_peer_options, peer, peer_commands
from processes import AFTERCAST, Cost, timed, timed_fit
from results import OUT, Record, kept, print_table
from workloads import Workload, workloads

HERE = Path(__file__).absolute().parent
GROUPS = ("start", "read", "learn", "use", "solve", "updates")
WAYS = {"command": "CLI", "program": "Python"}
GROWTH = 10


class Bench:
    """A scratch folder, in which inputs are written as they are first needed."""

    def __init__(self, folder: Path, seed: int, peers: dict[str, list[str]]):
        self.folder, self.seed, self.peers = folder, seed, peers
        os.environ["MINARI_DATASETS_PATH"] = str(folder)

    def logs(self, pattern: str, rows: int) -> Path:
        if not (path := self.folder / pattern.format(rows=rows)).exists():
            timed([sys.executable, HERE / "inputs.py", path, rows, self.seed])
        return path

    def filled(self, text: str, workload: Workload, rows: int) -> str:
        values = {"rows": rows, "seed": self.seed, "run": self.folder / "fitted"}
        if "{run}" in text and not values["run"].exists():
            training = self.logs("discrete-numbers-{rows}.parquet", 5000)
            timed_fit(training, values["run"], ["--learner", "crr", "--no-evaluate"])
        if workload.logs:
            values["logs"] = self.logs(workload.logs, rows)
            if "{examples}" in text:
                values["examples"] = self.logs(workload.logs, 10)
        return text.format(**values)

    def run(self, workload: Workload, way: str, rows: int, cache: Path) -> Cost:
        text = self.filled(getattr(workload, way), workload, rows)
        command = [AFTERCAST, *shlex.split(text)]
        if way == "program":
            command = [sys.executable, "-c", f"import aftercast as ac; {text}"]
        with tempfile.TemporaryDirectory(dir=self.folder) as empty:
            return timed(command, cache, cwd=empty)

    def run_peer(self, workload: Workload, name: str, rows: int) -> float:
        request = workload.request | {"path": str(self.logs(workload.logs, rows))}
        with tempfile.TemporaryFile("w+") as requests:
            print(json.dumps(request), file=requests, flush=True)
            requests.seek(0)
            return timed(self.peers[name], stdin=requests).seconds

    def measure(self, workload: Workload, able: list[str], cold_ways: list[str]) -> Record:
        ways = [way for way in WAYS if getattr(workload, way)]
        cache, rows, row = self.folder / "cache", workload.rows, {}
        for way in ways:
            if way in cold_ways or way == ways[0]:
                shutil.rmtree(cache, ignore_errors=True)
                row[f"{WAYS[way]}, cold"] = self.run(workload, way, rows, cache).seconds
            row[f"{WAYS[way]}, warm"], peak = self.run(workload, way, rows, cache)
        row["GB"] = peak
        if rows:
            # The last way again. A larger table can need programs of its own.
            before = len(list(cache.rglob("*")))
            large = self.run(workload, way, GROWTH * rows, cache)
            if len(list(cache.rglob("*"))) > before:
                large = self.run(workload, way, GROWTH * rows, cache)
            row["10×, warm"], row["10×, GB"] = large
            row["Growth"] = large.seconds / row[f"{WAYS[way]}, warm"]
        row |= {name: self.run_peer(workload, name, rows) for name in able}
        return {name: round(amount, 2) for name, amount in row.items()}


def abilities(peers: dict[str, list[str]]) -> dict[str, list[str]]:
    """The tasks and the learners that each peer has."""
    found = {}
    for name, command in peers.items():
        with peer(command) as ask:
            found[name] = ask("abilities")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=GROUPS)
    parser.add_argument("--only", default="", help="text that a workload's name must contain")
    parser.add_argument("--cold", nargs="+", choices=WAYS, default=list(WAYS))
    parser.add_argument("--all-pairs", action="store_true", help="of action and observation kinds")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=OUT / "speed.jsonl")
    add_peer_options(parser)
    args = parser.parse_args()
    peers = peer_commands(args)
    able = abilities(peers)
    chosen = [w for w in workloads(args.all_pairs) if w.group in args.groups]
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), args.seed, peers)

        def row(workload: Workload) -> Record:
            request = workload.request or {"task": None}
            needs = {request["task"], request.get("learner", request["task"])}
            found = kept(
                args.out,
                lambda name, seed, peers: bench.measure(workload, peers, args.cold),
                name=workload.name,
                seed=args.seed,
                peers=[name for name in peers if needs <= {*able[name]}],
            )
            del found["case"]
            return {workload.group.title(): workload.name, "Size": workload.rows or None} | found

        for _, members in groupby(chosen, lambda workload: workload.group):
            print_table([row(workload) for workload in members if args.only in workload.name])
    if "updates" in args.groups:
        named = [part for name in peers for part in ("--peer", name, shlex.join(peers[name]))]
        subprocess.run([sys.executable, HERE / "updates.py", *named], check=True)


if __name__ == "__main__":
    main()
