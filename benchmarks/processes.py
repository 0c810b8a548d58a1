"""Whole processes, timed. A child's peak memory starts from its parent's, so callers stay small."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

AFTERCAST = Path(sys.executable).with_name("aftercast")


class Cost(NamedTuple):
    seconds: float
    gigabytes: float


def timed(command: Sequence[Any], cache: Path | None = None, **options: Any) -> Cost:
    """`cache` is where compiled programs are kept. Output is shown only if the process fails."""
    environment = os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {})
    with tempfile.TemporaryFile() as output:
        began, streams = time.perf_counter(), {"stdout": output, "stderr": output}
        with subprocess.Popen([*map(str, command)], env=environment, **streams, **options) as child:
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            output.seek(0)
            sys.exit(f"{output.read().decode()}\nFailed: {' '.join(map(str, command))}")
    return Cost(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def timed_fit(logs: str | Path, out: Path, options: list[str], cache: Path | None = None) -> Cost:
    return timed([AFTERCAST, "fit", logs, "--out", out, "--overwrite", *options], cache)
