"""The training loop: Python over compiled chunks, each of which samples and updates many times.

A step's randomness depends only on the seed and the step, so chunking changes nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from aftercast.errors import DivergenceError
from aftercast.learners.recipe import Context, Metrics, Objective, Recipe
from aftercast.models.networks import Critic, Networks
from aftercast.training.runtime import COMPILER_OPTIONS, training_precision
from aftercast.training.sampling import Replay

CURVE_POINTS = 50
LONGEST_CHUNK = 500
TARGET_RATE = 0.03
ADAM = optax.scale_by_adam()

Curves = dict[str, list[float]]


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    seed: int
    weight_decay: float = 0.0
    target_rate: float = TARGET_RATE


class State(NamedTuple):
    networks: Networks
    target_critic: Critic
    optimizers: dict[str, Any]
    totals: Metrics  # each metric's sum and count over the chunk


def descend(
    objectives: tuple[Objective, ...], state: State, context: Context, rate: Array, decay: float
) -> State:
    """One Adam step for each objective.

    All gradients are taken at the same parameters, so XLA shares their common forward passes.
    """
    trained, optimizers, totals = {}, dict(state.optimizers), dict(state.totals)
    for name, loss, _ in objectives:

        def own_loss(network: Any, name: str = name, loss: Any = loss) -> Any:
            return loss(state.networks._replace(**{name: network}), context)

        network = getattr(state.networks, name)
        (value, metrics), gradient = jax.value_and_grad(own_loss, has_aux=True)(network)
        direction, optimizers[name] = ADAM.update(gradient, optimizers[name])
        trained[name] = jax.tree.map(
            lambda p, d: p - rate * (d + (decay * p if p.ndim > 1 else 0)), network, direction
        )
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
    # Threefry keys cost a CPU as much as a small network's pass, on every update.
    objectives, root = recipe.objectives(), jax.random.key(schedule.seed, impl="unsafe_rbg")
    always = tuple(objective for objective in objectives if objective.every == 1)
    period = max(objective.every for objective in objectives)

    def context_at(step: Array, state: State) -> Context:
        batch_key, loss_key = jax.random.split(jax.random.fold_in(root, step))
        return Context(replay.sample(batch_key, batch_size), state.target_critic, loss_key)

    def update(step: Array, state: State) -> State:
        rate = schedule.learning_rate * 0.5 * (1 + jnp.cos(jnp.pi * step / schedule.steps))
        everything, frequent = (partial(descend, chosen) for chosen in (objectives, always))
        operands = (state, context_at(step, state), rate, schedule.weight_decay)
        if period == 1:
            state = everything(*operands)
        else:
            state = jax.lax.cond(step % period == 0, everything, frequent, *operands)
        critics = (state.networks.critic, state.target_critic)
        return state._replace(
            target_critic=optax.incremental_update(*critics, schedule.target_rate)
        )

    def metrics(state: State) -> Metrics:
        context = context_at(jnp.zeros((), int), state)
        return descend(objectives, state, context, jnp.zeros(()), 0.0).totals

    totals = {name: jnp.zeros(2) for name in jax.eval_shape(metrics, state)}
    result: State = jax.lax.fori_loop(*steps, update, state._replace(totals=totals))
    return result


@jax.jit
def initial_state(recipe: Recipe, networks: Networks) -> State:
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
    state, curves = initial_state(recipe, networks), Curves()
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


def require_finite(name: str, values: Any, step: int, schedule: Schedule) -> None:
    if not np.isfinite(values).all():
        raise DivergenceError(
            f"Training diverged: the {name} was no longer finite by step {step:,}, so no policy "
            f"was kept. Lower learning_rate (now {schedule.learning_rate:g}) or the discount."
        )
