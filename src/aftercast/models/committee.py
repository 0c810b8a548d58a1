"""Several actors, trained apart, that act as one mixture.

Each has quirks where the logs are thin, and those cancel. A plain mean of their actions would
also blend two distinct habits, whereas a mixture's mode keeps to one.
"""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from aftercast.models.distributions import Categorical, GaussianMixture
from aftercast.models.inputs import Inputs
from aftercast.models.mixed import MixedDistribution


class Committee(eqx.Module):
    members: tuple[Callable[[Inputs], Any], ...]

    def __call__(self, inputs: Inputs) -> Categorical | GaussianMixture | MixedDistribution:
        opinions = [member(inputs) for member in self.members]
        if isinstance(opinions[0], Categorical):
            return Categorical(jnp.log(sum(each.probabilities() for each in opinions)))
        if isinstance(opinions[0], GaussianMixture):
            return _pooled(opinions)
        amounts = _pooled([each.amounts for each in opinions])
        choices = jnp.hstack([each.choices for each in opinions])
        mixed: MixedDistribution = eqx.tree_at(
            lambda each: (each.amounts, each.choices), opinions[0], (amounts, choices)
        )
        return mixed


def _pooled(mixtures: list[GaussianMixture]) -> GaussianMixture:
    """All of their components, with an equal weight for each mixture."""
    return mixtures[0]._replace(
        logits=jnp.hstack([jax.nn.log_softmax(each.logits) for each in mixtures]),
        means=jnp.hstack([each.means for each in mixtures]),
        log_scales=jnp.hstack([each.log_scales for each in mixtures]),
    )
