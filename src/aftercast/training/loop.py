"""The training loop: Python between compiled chunks, where it reports and keeps checkpoints."""

import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np

from aftercast.errors import DivergenceError
from aftercast.learners.recipe import Recipe
from aftercast.models.networks import Networks
from aftercast.training import devices, seeds, surroundings
from aftercast.training.journal import Entry
from aftercast.training.runtime import make_room_for_programs, training_precision
from aftercast.training.sampling import Replay
from aftercast.training.streaming import Rotation
from aftercast.training.updates import Schedule as Schedule
from aftercast.training.updates import advance, first_totals, initial_state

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


def train(
    recipe: Recipe,
    networks: Networks,
    replay: Replay,
    schedule: Schedule,
    batch_size: int,
    on_progress: Callable[[int], None] = lambda steps: None,
) -> Outcome:
    return train_together(recipe, [networks], replay, [schedule], batch_size, on_progress)[0]


def train_together(
    recipe: Recipe,
    starts: Sequence[Networks],
    data: Replay | Rotation,
    schedules: Sequence[Schedule],
    batch_size: int,
    on_progress: Callable[[int], None],
    on_point: Callable[[Point, Networks | None], None] = lambda point, networks: None,
    mesh: jax.sharding.Mesh | None = None,
) -> list[Outcome]:
    """Trains networks whose schedules differ only in their seeds, as one program.

    What the fit's journal already holds is reported again, and not trained again.
    """
    make_room_for_programs()
    networks, schedule = seeds.stacked(starts), schedules[0]
    if len(starts) > 1:
        schedule = schedule._replace(seed=np.array([each.seed for each in schedules], np.int32))
    feed = data if isinstance(data, Rotation) else Rotation.of(data)
    replay = feed.first
    state = initial_state(recipe, replay, schedule, networks, batch_size)
    with jax.default_matmul_precision(training_precision()):
        shapes = first_totals.eval_shape(recipe, replay, schedule, state, batch_size)
    blank = {name: np.zeros(shape.shape, shape.dtype) for name, shape in shapes.items()}
    state, step, points = state._replace(totals=blank), 0, list[Point]()

    journal = surroundings.current().journal
    call = journal and journal.call(recipe, networks, schedule, batch_size, replay.count)
    if call and (entry := call.load()):
        step, points = entry.step, entry.points
        if step == schedule.steps:
            state = state._replace(networks=entry.restored(state.networks))
        else:
            state = entry.restored(state)
        on_progress(step)
        for point in points:
            on_point(point, None)

    # Placed as `advance` returns them, so that it compiles once.
    recipe, state, blank = devices.replicated((recipe, state, blank), mesh)
    between = min(LONGEST_CHUNK, max(10, schedule.steps // CURVE_POINTS))
    chunk = CAUTIOUS_CHUNK
    for replay, turn_ends in feed.turns(step, schedule, batch_size, mesh):
        while step < turn_ends:
            point_at = min((step // between + 1) * between, schedule.steps)
            start, step, began = step, min(step + chunk, point_at, turn_ends), time.monotonic()
            with jax.default_matmul_precision(training_precision()):
                state = advance(recipe, replay, schedule, state, (start, step), batch_size, mesh)
            totals = jax.device_get(state.totals)
            if not devices.across_hosts(mesh):  # whose clocks would disagree
                chunk = int(CHUNK_SECONDS * (step - start) / (time.monotonic() - began + 1e-6)) + 1
            if step == point_at:
                points.append(_point(totals, step, points, schedule))
                state = state._replace(totals=blank)
                on_point(points[-1], state.networks)
            if call and step == schedule.steps:
                call.save(Entry.of(step, points, state.networks))
            elif call and call.due():
                call.save(Entry.of(step, points, state))
            on_progress(step - start)

    networks = jax.device_get(state.networks)
    for weights in jax.tree.leaves(networks):
        require_finite("networks' weight", weights, schedule.steps, schedule)
    return [
        (jax.device_put(own), _curves([point_of(index, point) for point in points]))
        for index, own in enumerate(seeds.unstacked(networks, len(starts)))
    ]


def point_of(index: int, point: Point) -> dict[str, float]:
    """One seed's part of a point."""
    return {name: value if name == "step" else value[index] for name, value in point.items()}


def _point(totals: dict[str, Any], step: int, earlier: list[Point], schedule: Schedule) -> Point:
    point: Point = {"step": step}
    for name, pairs in totals.items():
        total, count = pairs.reshape(-1, 2).T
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
