"""Encoders absorb the observation's structure, so that no loss has to know it."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.errors import InputError
from aftercast.logs import ObservationSchema
from aftercast.models import memory, vision
from aftercast.models.architecture import Encoding
from aftercast.models.inputs import Inputs
from aftercast.models.layers import parameter

MOST_ONE_HOT = 40
EMBEDDING_WIDTH = 16
# Radians a standard deviation. With waves, a small network can tell the two sides of a wall apart.
WAVES = np.array([2, 4, 8], np.float32)


class StandardEncoder(eqx.Module):
    """Numbers, embedded categories and images side by side; then the past; then the goal.

    A few categories start one-hot. Many start at zero, and move only when seen, so that a rare
    one is neutral and not a copy of some other. Code 0, for a new category, stays at zero.
    """

    embeddings: tuple[Array, ...]
    eyes: tuple[vision.Vision, ...]
    memory: memory.Memory | None
    goal_numbers: tuple[int, ...] = eqx.field(static=True)
    goal_codes: tuple[int, ...] = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(
        self, encoding: Encoding, schema: ObservationSchema, numbers: int, rng: np.random.Generator
    ):
        self.embeddings = tuple(
            parameter(np.eye(n, n - 1, -1) if n <= MOST_ONE_HOT else np.zeros((n, EMBEDDING_WIDTH)))
            for n in schema.category_sizes
        )
        stacked = 1 if encoding.recurrent else encoding.steps
        self.eyes = tuple(
            vision.Vision((height, width, stacked * channels), encoding.convolutions, rng)
            for height, width, channels in schema.image_shapes
        )
        width = stacked * (numbers + sum(table.shape[1] for table in self.embeddings))
        width += vision.FEATURES * len(self.eyes)
        self.memory = memory.Memory(width, encoding.steps, rng) if encoding.recurrent else None
        self.goal_numbers, self.goal_codes = schema.places(encoding.goal)
        width += memory.WIDTH * encoding.recurrent + (2 + 4 * len(WAVES)) * len(self.goal_numbers)
        self.width = width + sum(self.embeddings[i].shape[1] for i in self.goal_codes)

    def __call__(self, inputs: Inputs) -> Array:
        embedded = [table[inputs.codes[..., i]] for i, table in enumerate(self.embeddings)]
        x, images, latest = jnp.concatenate([inputs.numbers, *embedded], -1), inputs.images, inputs
        if inputs.present is not None:
            latest = inputs._replace(numbers=inputs.numbers[:, -1])
            if self.memory is None:
                x = x.reshape(len(x), -1)
                images = tuple(jnp.concatenate(jnp.unstack(each, axis=1), -1) for each in images)
        seen = [eye(each) for eye, each in zip(self.eyes, images, strict=True)]
        x = jnp.concatenate([x, *seen], -1)
        if self.memory is not None and inputs.present is not None:
            x = self.memory(x, inputs.present)
        if inputs.goal is None:
            return x
        here, goal = (each.numbers[:, list(self.goal_numbers)] for each in (latest, inputs.goal))
        wanted = [self.embeddings[i][inputs.goal.codes[:, i]] for i in self.goal_codes]
        angles = (jnp.concatenate([here, goal], -1)[..., None] * WAVES).reshape(len(x), -1)
        waves = jnp.sin(angles), jnp.cos(angles)
        return jnp.concatenate([x, goal, goal - here, *waves, *wanted], -1)


class CustomEncoder(eqx.Module):
    """A user's module. Its floating-point arrays are trained and saved, and the rest is fixed."""

    weights: Any
    rest: Any = eqx.field(static=True)
    width: int = eqx.field(static=True)

    def __init__(
        self, encoding: Encoding, schema: ObservationSchema, numbers: int, rng: np.random.Generator
    ):
        assert encoding.custom is not None
        example = blank_inputs(encoding, schema, numbers)
        module = encoding.custom(example, jax.random.key(rng.integers(1 << 31)))
        if any(map(eqx.is_array, jax.tree.leaves(eqx.filter(module, eqx.is_inexact_array, True)))):
            raise InputError("The encoder holds an array of integers. Keep it as a tuple.")
        self.weights, self.rest = eqx.partition(module, eqx.is_inexact_array)
        shape = eqx.filter_eval_shape(module, example).shape
        if len(shape) != 2 or shape[0] != len(example.numbers):
            raise InputError(
                f"The encoder must return (batch, features); for 3 rows it is {shape}."
            )
        self.width = shape[1]

    def __call__(self, inputs: Inputs) -> Array:
        features: Array = eqx.combine(self.weights, self.rest)(inputs)
        return features


Encoder = StandardEncoder | CustomEncoder


def blank_inputs(encoding: Encoding, schema: ObservationSchema, numbers: int) -> Inputs:
    """Three rows of the shapes that an encoder will meet."""

    def blank(*lead: int) -> Inputs:
        codes = jnp.zeros((*lead, len(schema.category_sizes)), int)
        images = tuple(jnp.zeros((*lead, *shape), jnp.uint8) for shape in schema.image_shapes)
        return Inputs(jnp.zeros((*lead, numbers)), codes, None, images)

    inputs = blank(3)
    if encoding.steps > 1:
        inputs = blank(3, encoding.steps)._replace(present=jnp.ones((3, encoding.steps), bool))
    return inputs._replace(goal=blank(3)._replace(images=())) if encoding.goal else inputs
