"""The compiled part of training: chunks of steps, each of which samples a batch and updates.

A step's randomness depends only on the seed and the step, so chunking changes nothing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array
from jax.sharding import Mesh

from aftercast.learners.recipe import Context, Metrics, Objective, Recipe
from aftercast.learners.settings import Learner
from aftercast.models.critics import Critic
from aftercast.models.networks import Networks
from aftercast.training.devices import laid_out
from aftercast.training.runtime import COMPILER_OPTIONS
from aftercast.training.sampling import Replay
from aftercast.training.seeds import separate_generator

TARGET_RATE = 0.03
MOST_METRICS = 8
ADAM = optax.scale_by_adam()

# A batch to begin a phase on is this many times as large.
BEGINNING_BATCHES = 8

Result = TypeVar("Result")


class Schedule(NamedTuple):
    steps: int
    learning_rate: float
    seed: Any  # a number; or a vector, for a state with a leading axis of seeds
    weight_decay: float = 0.0
    target_rate: float = TARGET_RATE
    target_every: int = 1
    final_rate: float = 0.0  # as a share of the first
    gradient_norm: float | None = None
    phase: int = 0

    @classmethod
    def of(cls, learner: Learner, usual_rate: float, steps: int, seed: int, phase: int) -> Self:
        every = getattr(learner, "target_every", None)
        return cls(
            steps,
            learner.learning_rate or usual_rate,
            seed,
            target_rate=1.0 if every else TARGET_RATE,
            target_every=every or 1,
            final_rate=float(learner.decay == "none"),
            gradient_norm=learner.gradient_norm,
            phase=phase,
        )

    def generator(self) -> Any:
        # Threefry keys cost a CPU as much as a small network's pass, on every update.
        return "unsafe_rbg"

    def key(self, step: Array | int) -> Array:
        root = jax.random.fold_in(jax.random.key(self.seed, impl=self.generator()), self.phase)
        return jax.random.fold_in(root, step)

    def rate(self, step: Array) -> Array:
        left = 0.5 * (1 + jnp.cos(jnp.pi * step / self.steps))
        return self.learning_rate * (self.final_rate + (1 - self.final_rate) * left)


class _AmongSeeds(Schedule):
    def generator(self) -> Any:
        return separate_generator()


class State(NamedTuple):
    networks: Networks
    target_critic: Critic
    optimizers: dict[str, Any]
    totals: Array  # (MOST_METRICS, 2): each one's sum and count since the curves' last point


def descend(
    objectives: tuple[Objective, ...],
    state: State,
    context: Context,
    schedule: Schedule,
    step: Array,
    places: dict[str, int],
) -> State:
    """One Adam step for each objective. `places` gains each metric's row in the totals.

    All gradients are taken at the same parameters, so XLA shares their common forward passes.
    """
    trained, optimizers, totals = {}, dict(state.optimizers), state.totals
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
            own = np.eye(MOST_METRICS, dtype=bool)[places.setdefault(metric, len(places)), :, None]
            totals += jnp.where(own, jnp.where(np.array([True, False]), amount, 1), 0)
    return State(state.networks._replace(**trained), state.target_critic, optimizers, totals)


@partial(jax.jit, static_argnames=("batch_size", "mesh"), compiler_options=COMPILER_OPTIONS)
def advance(
    recipe: Recipe,
    replay: Replay,
    schedule: Schedule,
    state: State,
    steps: tuple[int, int],
    batch_size: int,
    mesh: Mesh | None = None,
) -> tuple[State, Metrics]:
    """The state after those steps, and its totals by name."""
    objectives, places = recipe.objectives(), dict[str, int]()
    always = tuple(objective for objective in objectives if objective.every == 1)
    period = max(objective.every for objective in objectives)

    def update(step: Array, schedule: Schedule, state: State) -> State:
        everything, frequent = (
            partial(descend, chosen, places=places) for chosen in (objectives, always)
        )
        context = _context(replay, schedule.key(step), state.target_critic, batch_size)
        context = context._replace(batch=laid_out(context.batch, mesh, "batch"))
        operands = (state, context, schedule, step)
        if period == 1:
            state = everything(*operands)
        else:
            state = jax.lax.cond(step % period == 0, everything, frequent, *operands)
        share = schedule.target_rate * ((step + 1) % schedule.target_every == 0)
        target = optax.incremental_update(state.networks.critic, state.target_critic, share)
        return state._replace(target_critic=target)

    result: State = jax.lax.fori_loop(
        *steps, lambda step, state: _for_each_seed(partial(update, step), schedule, state), state
    )
    totals = {name: result.totals[..., place, :] for name, place in places.items()}
    return laid_out((result, totals), mesh)


def initial_state(
    recipe: Recipe, replay: Replay, schedule: Schedule, networks: Networks, batch_size: int
) -> State:
    """Made in NumPy where it can be, which spares a compilation."""
    if type(recipe).begin is not Recipe.begin:
        networks = _begun(recipe, replay, schedule, networks, BEGINNING_BATCHES * batch_size)
    optimizers = {}
    for objective in recipe.objectives():
        zeros = jax.tree.map(np.zeros_like, getattr(networks, objective.network))
        optimizers[objective.network] = optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)
    return State(networks, networks.critic, optimizers, np.zeros((MOST_METRICS, 2), np.float32))  # type: ignore[arg-type]


@partial(jax.jit, static_argnames="size")
def _begun(
    recipe: Recipe, replay: Replay, schedule: Schedule, networks: Networks, size: int
) -> Networks:
    key = schedule.key(schedule.steps)
    return recipe.begin(networks, _context(replay, key, networks.critic, size))


def _context(replay: Replay, key: Array, target_critic: Critic, batch_size: int) -> Context:
    batch_key, loss_key = jax.random.split(key)
    return Context(replay.sample(batch_key, batch_size), target_critic, loss_key)


def _for_each_seed(
    function: Callable[[Schedule, Any], Result], schedule: Schedule, operand: Any
) -> Result:
    if not jnp.ndim(schedule.seed):
        return function(schedule, operand)

    def for_one(seed: Array, own: Any) -> Result:
        return function(_AmongSeeds(*schedule._replace(seed=seed)), own)

    return jax.vmap(for_one)(schedule.seed, operand)
