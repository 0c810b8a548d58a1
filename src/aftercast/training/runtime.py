"""The surroundings of a run: the compilation cache, the processor and the progress bar."""

import gc
import math
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import jax
import platformdirs
from rich.console import Console
from rich.progress import Progress

LOG_SECONDS, NOTEBOOK_SECONDS = 15.0, 0.25  # between lines of progress
MOST_MAPPED = 0.6  # of the limit

Result = TypeVar("Result")

# XLA otherwise leaves half of each AVX-512 register unused.
COMPILER_OPTIONS: dict[str, object] = {"xla_cpu_prefer_vector_width": 512}
if jax.__version_info__ < (0, 11):
    # These releases hand small sums to a library that takes longer to call than to add.
    COMPILER_OPTIONS["xla_cpu_experimental_ynn_fusion_type"] = "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"


def use_compilation_cache() -> None:
    """Keep compiled programs between processes, unless the user has set up a cache already."""
    configure: Callable[[str, object], None] = jax.config.update
    if jax.config.values["jax_compilation_cache_dir"] is None:
        configure("jax_compilation_cache_dir", platformdirs.user_cache_dir("aftercast"))
        configure("jax_persistent_cache_min_compile_time_secs", 0.05)


def make_room_for_programs() -> None:
    """Forget compiled programs before they use up Linux's memory mappings, where XLA would crash.

    Each takes hundreds, so only a process that fits many different shapes comes near.
    """
    mappings, limit = Path("/proc/self/maps"), Path("/proc/sys/vm/max_map_count")
    if limit.exists() and mappings.read_bytes().count(b"\n") > MOST_MAPPED * int(limit.read_text()):
        jax.clear_caches()
        gc.collect()


def side_by_side(function: Callable[..., Result], *arguments: Sequence[Any]) -> list[Result]:
    """`map`, on threads. Compiled programs run without Python's lock, one on each core."""
    if len(arguments[0]) == 1:
        return list(map(function, *arguments))
    with ThreadPoolExecutor(len(arguments[0])) as threads:
        return list(threads.map(function, *arguments))


def even_slices(jobs: int) -> int:
    """The parts to cut each job into, so that no core is idle while the last of them runs."""
    cores = os.cpu_count() or 1
    return 1 if jobs <= cores else cores // math.gcd(jobs, cores)


@cache
def training_precision() -> str | None:
    """bfloat16 products summed in float32, on CPUs that have instructions for them."""
    info = Path("/proc/cpuinfo")
    native = jax.default_backend() == "cpu" and info.exists() and "avx512_bf16" in info.read_text()
    return "BF16_BF16_F32" if native else None


@contextmanager
def progress_bar(description: str, total: int) -> Iterator[Callable[[int], None]]:
    """Yields a function that advances the progress, which is shown on standard error."""
    console = Console(stderr=True)
    if console.is_interactive and not console.is_jupyter:
        with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
            task = bar.add_task(description, total=total)
            yield lambda amount: bar.advance(task, amount)
        return

    # Rich's bar needs widgets in a notebook, whereas any notebook can rewrite a line.
    notebook, done, line = console.is_jupyter, 0, ""
    began = shown = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, line, shown
        done, now = done + amount, time.monotonic()
        if now - shown >= (NOTEBOOK_SECONDS if notebook else LOG_SECONDS):
            line, shown = f"{description}: {done:,} of {total:,} after {now - began:,.0f} s", now
            print(f"\r{line}" if notebook else f"{line}\n", end="", file=sys.stderr, flush=True)

    try:
        yield advance
    finally:
        if notebook and line:
            print(f"\r{' ' * len(line)}\r", end="", file=sys.stderr, flush=True)
