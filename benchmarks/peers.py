"""Other libraries, each in a process and an environment of its own.

A peer is a command. It reads one JSON request a line, and prints "answer " and a JSON value for
each; null declines. `peer_d3rlpy.py` shows the tasks. Logs are .npz or .hdf5 in D4RL's layout.
"""

import argparse
import json
import shlex
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Ask = Callable[..., Any]


def add_peer_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--peer-python", help="a Python that can import d3rlpy")
    parser.add_argument(
        "--peer",
        nargs=2,
        action="append",
        default=[],
        metavar=("NAME", "COMMAND"),
        help="another library, which answers as peer_d3rlpy.py does",
    )


def peer_commands(args: argparse.Namespace) -> dict[str, list[str]]:
    d3rlpy = [args.peer_python, str(Path(__file__).absolute().with_name("peer_d3rlpy.py"))]
    others = {name: shlex.split(command) for name, command in args.peer}
    return ({"d3rlpy": d3rlpy} if args.peer_python else {}) | others


@contextmanager
def peer(command: list[str]) -> Iterator[Ask]:
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:

        def ask(task: str, **options: Any) -> Any:
            print(json.dumps({"task": task} | options), file=process.stdin, flush=True)
            for line in process.stdout:
                if line.startswith("answer "):
                    return json.loads(line.removeprefix("answer "))
            raise SystemExit(f"{shlex.join(command)} stopped without answering.")

        yield ask
