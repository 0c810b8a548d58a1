"""A recurrent layer over a window of steps."""

from operator import itemgetter

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from aftercast.models.layers import Dense

WIDTH = 32
_GATES = [slice(i * WIDTH, (i + 1) * WIDTH) for i in range(3)]


class Memory(eqx.Module):
    """A gated recurrent unit (Cho et al., 2014) that sums up the steps before the latest.

    Every window starts from a blank state, when acting as in training, so the policy that was
    judged is exactly the one that runs. Only the latest step has a loss: the rest is burn-in.
    """

    incoming: Dense
    recurrent: Dense
    retention: tuple[float, ...] = eqx.field(static=True)

    def __init__(self, inputs: int, steps: int, rng: np.random.Generator):
        self.incoming, self.recurrent = Dense(inputs, 3 * WIDTH, rng), Dense(WIDTH, 3 * WIDTH, rng)
        # Units start with time scales that span the window (Tallec and Ollivier, 2018).
        self.retention = tuple(np.linspace(-1, np.log(steps), WIDTH).tolist())

    def __call__(self, features: Array, present: Array) -> Array:
        """(batch, steps, features) to the latest step's features beside the state."""

        # A layer for each gate, as XLA does not vectorise a step that splits one product.
        gates = [jax.tree.map(itemgetter((..., part)), self.recurrent) for part in _GATES]

        def step(state: Array, row: tuple[list[Array], Array]) -> tuple[Array, None]:
            new, old = row[0], [gate(state) for gate in gates]
            keep = jax.nn.sigmoid(new[0] + old[0] + np.array(self.retention, np.float32))
            proposal = jnp.tanh(new[2] + jax.nn.sigmoid(new[1] + old[1]) * old[2])
            return jnp.where(row[1][:, None], proposal + keep * (state - proposal), state), None

        incoming = self.incoming(features[:, :-1].swapaxes(0, 1))
        past = ([incoming[..., part] for part in _GATES], present[:, :-1].T)
        state, _ = jax.lax.scan(step, jnp.zeros((len(features), WIDTH)), past)
        return jnp.concatenate([features[:, -1], state], -1)
