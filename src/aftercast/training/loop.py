"""The training loop: Python over compiled chunks, each of which samples and updates many times.

A step's randomness depends only on the seed and the step, so chunking changes nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from aftercast.errors import DivergenceError
from aftercast.learners.recipe import Context, Metrics, Objective, Recipe
from aftercast.learners.settings import Learner
from aftercast.models.critics import Critic
from aftercast.models.networks import Networks
from aftercast.training.runtime import COMPILER_OPTIONS, training_precision
from aftercast.training.sampling import Replay

CURVE_POINTS = 50
LONGEST_CHUNK = 500
TARGET_RATE = 0.03
ADAM = optax.scale_by_adam()

# A batch to begin a phase on is this many times as large.
BEGINNING_BATCHES = 8

# None where a phase has no such metric.
Curves = dict[str, list[Any]]


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    seed: int
    weight_decay: float = 0.0
    target_rate: float = TARGET_RATE
    target_every: int = 1
    final_rate: float = 0.0  # as a share of the first
    gradient_norm: float | None = None
    phase: int = 0

    @classmethod
    def of(cls, learner: Learner, steps: int, seed: int, phase: int) -> Self:
        every = getattr(learner, "target_every", None)
        return cls(
            steps,
            learner.learning_rate,
            seed,
            target_rate=1.0 if every else TARGET_RATE,
            target_every=every or 1,
            final_rate=float(learner.decay == "none"),
            gradient_norm=learner.gradient_norm,
            phase=phase,
        )

    def key(self, step: Array | int) -> Array:
        # Threefry keys cost a CPU as much as a small network's pass, on every update.
        root = jax.random.fold_in(jax.random.key(self.seed, impl="unsafe_rbg"), self.phase)
        return jax.random.fold_in(root, step)

    def rate(self, step: Array) -> Array:
        left = 0.5 * (1 + jnp.cos(jnp.pi * step / self.steps))
        return self.learning_rate * (self.final_rate + (1 - self.final_rate) * left)


class State(NamedTuple):
    networks: Networks
    target_critic: Critic
    optimizers: dict[str, Any]
    totals: Metrics  # each metric's sum and count over the chunk


def descend(
    objectives: tuple[Objective, ...],
    state: State,
    context: Context,
    schedule: Schedule,
    step: Array,
) -> State:
    """One Adam step for each objective.

    All gradients are taken at the same parameters, so XLA shares their common forward passes.
    """
    trained, optimizers, totals = {}, dict(state.optimizers), dict(state.totals)
    decay = schedule.weight_decay
    for name, loss, _, pace in objectives:

        def own_loss(network: Any, name: str = name, loss: Any = loss) -> Any:
            return loss(state.networks._replace(**{name: network}), context)

        network = getattr(state.networks, name)
        (value, metrics), gradient = jax.value_and_grad(own_loss, has_aux=True)(network)
        if schedule.gradient_norm is not None:
            gradient, _ = optax.clip_by_global_norm(schedule.gradient_norm).update(gradient, ())
        direction, optimizers[name] = ADAM.update(gradient, optimizers[name])
        pull = jax.tree.map(lambda p, d: d + decay * p if p.ndim > 1 else d, network, direction)
        trained[name] = optax.tree.add_scale(network, -pace * schedule.rate(step), pull)
        for metric, amount in {f"{name} loss": value, **metrics}.items():
            totals[metric] = totals.get(metric, 0) + jnp.array([amount, 1])
    return State(state.networks._replace(**trained), state.target_critic, optimizers, totals)


@partial(jax.jit, static_argnames="batch_size", compiler_options=COMPILER_OPTIONS)
def advance(
    recipe: Recipe,
    replay: Replay,
    schedule: Schedule,
    state: State,
    steps: tuple[int, int],
    batch_size: int,
) -> State:
    objectives = recipe.objectives()
    always = tuple(objective for objective in objectives if objective.every == 1)
    period = max(objective.every for objective in objectives)

    def context_at(step: Array, state: State) -> Context:
        batch_key, loss_key = jax.random.split(schedule.key(step))
        return Context(replay.sample(batch_key, batch_size), state.target_critic, loss_key)

    def update(step: Array, state: State) -> State:
        everything, frequent = (partial(descend, chosen) for chosen in (objectives, always))
        operands = (state, context_at(step, state), schedule, step)
        if period == 1:
            state = everything(*operands)
        else:
            state = jax.lax.cond(step % period == 0, everything, frequent, *operands)
        share = schedule.target_rate * ((step + 1) % schedule.target_every == 0)
        target = optax.incremental_update(state.networks.critic, state.target_critic, share)
        return state._replace(target_critic=target)

    def metrics(state: State) -> Metrics:
        step = jnp.zeros((), int)
        return descend(objectives, state, context_at(step, state), schedule, step).totals

    totals = {name: jnp.zeros(2) for name in jax.eval_shape(metrics, state)}
    result: State = jax.lax.fori_loop(*steps, update, state._replace(totals=totals))
    return result


@partial(jax.jit, static_argnames="batch_size")
def initial_state(
    recipe: Recipe, replay: Replay, schedule: Schedule, networks: Networks, batch_size: int
) -> State:
    batch_key, loss_key = jax.random.split(schedule.key(schedule.steps))
    batch = replay.sample(batch_key, BEGINNING_BATCHES * batch_size)
    networks = recipe.begin(networks, Context(batch, networks.critic, loss_key))
    names = [objective.network for objective in recipe.objectives()]
    return State(networks, networks.critic, {n: ADAM.init(getattr(networks, n)) for n in names}, {})


def train(
    recipe: Recipe,
    networks: Networks,
    replay: Replay,
    schedule: Schedule,
    batch_size: int,
    on_progress: Callable[[int], None] = lambda steps: None,
) -> tuple[Networks, Curves]:
    state, curves = initial_state(recipe, replay, schedule, networks, batch_size), Curves()
    chunk = min(LONGEST_CHUNK, max(10, schedule.steps // CURVE_POINTS))
    for start in range(0, schedule.steps, chunk):
        stop = min(start + chunk, schedule.steps)
        state = state._replace(totals={})
        with jax.default_matmul_precision(training_precision()):
            state = advance(recipe, replay, schedule, state, (start, stop), batch_size)
        curves.setdefault("step", []).append(stop)
        for name, (total, count) in jax.device_get(state.totals).items():
            require_finite(name, total, stop, schedule)
            history = curves.setdefault(name, [])
            history.append(float(total / count) if count else history[-1])
        on_progress(stop - start)
    for weights in jax.tree.leaves(state.networks):
        require_finite("networks' weight", weights, schedule.steps, schedule)
    return state.networks, curves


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
