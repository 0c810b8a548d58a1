"""The training loop: Python between compiled chunks, where it reports and keeps checkpoints."""

import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import jax
import numpy as np

from aftercast.errors import DivergenceError
from aftercast.learners.recipe import Recipe
from aftercast.models.networks import Networks
from aftercast.training import devices, seeds, surroundings
from aftercast.training.journal import Entry
from aftercast.training.runtime import (
    even_slices,
    make_room_for_programs,
    side_by_side,
    training_precision,
)
from aftercast.training.sampling import Replay
from aftercast.training.streaming import Rotation
from aftercast.training.updates import Schedule as Schedule
from aftercast.training.updates import State, advance, initial_state

CURVE_POINTS = 50
LONGEST_CHUNK = 500
# Checkpoints and Ctrl-C wait for a chunk to end, so slow updates come in shorter ones.
CHUNK_SECONDS = 1.0
CAUTIOUS_CHUNK = 20

# None where a phase has no such metric.
Curves = dict[str, list[Any]]
# A "step", and each metric's mean since the last point: a list of them, with one for each seed.
Point = dict[str, Any]
Outcome = tuple[Networks, Curves]


def train_together(
    recipe: Recipe,
    starts: Sequence[Networks],
    data: Rotation | list[Replay],
    schedules: Sequence[Schedule],
    batch_size: int,
    on_progress: Callable[[int], None] = lambda steps: None,
    on_point: Callable[[Point, Networks | None], None] = lambda point, networks: None,
    mesh: jax.sharding.Mesh | None = None,
) -> list[Outcome]:
    """Trains networks whose schedules differ only in their seeds, on shared data or their own.

    What the fit's journal already holds is reported again, and not trained again.
    """
    make_room_for_programs()
    schedule, shared = schedules[0], isinstance(data, Rotation)
    firsts = [data.first] * len(starts) if isinstance(data, Rotation) else data
    states = [
        initial_state(recipe, *own, batch_size)
        for own in zip(firsts, schedules, starts, strict=True)
    ]
    journal = surroundings.current().journal
    emphases = [(replay.rows, replay.boldness) for replay in (firsts[:1] if shared else firsts)]
    # Named and finished unstacked, so that a GPU worker's result serves a caller that has none.
    call = journal and journal.call(recipe, starts, schedules, batch_size, emphases)
    networks = [state.networks for state in states]
    if shared and len(starts) > 1 and vectorises(mesh):
        states = [seeds.stacked(states)]
        schedules = [schedule._replace(seed=np.array([each.seed for each in schedules], np.int32))]
    step, points, blank = 0, list[Point](), states[0].totals

    if call and (entry := call.load()):
        if entry.step == schedule.steps:
            step, points, networks = entry.step, entry.points, entry.restored(networks)
        elif entry.fits(states):
            step, points, states = entry.step, entry.points, entry.restored(states)
        on_progress(step)
        for point in points:
            on_point(point, None)

    def run_chunk(replay: Replay, own: Schedule, state: State) -> tuple[State, dict[str, Any]]:
        ends = np.linspace(start, step, even_slices(len(states)) + 1).astype(int).tolist()
        for span in pairwise(ends):
            with jax.default_matmul_precision(training_precision()):
                state, totals = advance(recipe, replay, own, state, span, batch_size, mesh)
            totals = jax.device_get(totals)  # waits, so that another model has its turn
        return state, totals

    # Placed as `advance` returns them, so that it compiles once.
    recipe, states, blank = devices.replicated((recipe, states, blank), mesh)
    between = min(LONGEST_CHUNK, max(10, schedule.steps // CURVE_POINTS))
    chunk = CAUTIOUS_CHUNK
    for replays, turn_ends in _turns(data, len(states), step, schedule, batch_size, mesh):
        while step < turn_ends:
            point_at = min((step // between + 1) * between, schedule.steps)
            start, step, began = step, min(step + chunk, point_at, turn_ends), time.monotonic()
            results = side_by_side(run_chunk, replays, schedules, states)
            states = [state for state, _ in results]
            networks = [state.networks for state in states]
            if not devices.across_hosts(mesh):  # whose clocks would disagree
                chunk = int(CHUNK_SECONDS * (step - start) / (time.monotonic() - began + 1e-6)) + 1
            if step == point_at:
                points.append(_point([totals for _, totals in results], step, points, schedule))
                states = [state._replace(totals=blank) for state in states]
                on_point(points[-1], networks[0])
            if step == schedule.steps and len(networks) < len(starts):
                networks = seeds.unstacked(jax.device_get(networks[0]), len(starts))
            if call and step == schedule.steps:
                call.save(Entry.of(step, points, networks))
            elif call and call.due():
                call.save(Entry.of(step, points, states))
            on_progress(step - start)

    networks = jax.device_get(networks)
    for weights in jax.tree.leaves(networks):
        require_finite("networks' weight", weights, schedule.steps, schedule)
    return [
        (jax.device_put(own), _curves([point_of(index, point) for point in points]))
        for index, own in enumerate(networks)
    ]


def vectorises(mesh: jax.sharding.Mesh | None) -> bool:
    """Otherwise each model takes a core: on a CPU, `vmap` is slower than taking turns."""
    return mesh is not None or jax.default_backend() != "cpu"


def _turns(
    data: Rotation | list[Replay],
    models: int,
    step: int,
    schedule: Schedule,
    batch_size: int,
    mesh: jax.sharding.Mesh | None,
) -> Iterator[tuple[list[Replay], int]]:
    if isinstance(data, Rotation):
        for replay, ends in data.turns(step, schedule, batch_size, mesh):
            yield [replay] * models, ends
    else:
        yield data, schedule.steps


def point_of(index: int, point: Point) -> dict[str, float]:
    """One seed's part of a point."""
    return {name: value if name == "step" else value[index] for name, value in point.items()}


def _point(
    totals: list[dict[str, Any]], step: int, earlier: list[Point], schedule: Schedule
) -> Point:
    point: Point = {"step": step}
    for name in totals[0]:
        total, count = np.vstack([each[name] for each in totals]).T
        require_finite(name, total, step, schedule)
        point[name] = (total / count).tolist() if count.all() else earlier[-1][name]
    return point


def _curves(points: list[dict[str, float]]) -> Curves:
    return {name: [point[name] for point in points] for name in points[0]} if points else {}


def joined(earlier: Curves, later: Curves) -> Curves:
    """The curves of two phases, one after the other."""
    before, after = earlier.get("step", []), later.get("step", [])
    curves = {
        name: earlier.get(name, [None] * len(before)) + later.get(name, [None] * len(after))
        for name in earlier | later
    }
    return curves | {"step": before + [step + max(before, default=0) for step in after]}


def require_finite(name: str, values: Any, step: int, schedule: Schedule) -> None:
    if not np.isfinite(values).all():
        raise DivergenceError(
            f"Training diverged: the {name} was no longer finite by step {step:,}, so no policy "
            f"was kept. Lower learning_rate (now {schedule.learning_rate:g}) or the discount."
        )
