"""Fitted Q evaluation on the shared trainer, with a linear correction of what it got wrong.

The correction is least-squares TD on the network's last layer. Its adjoint gives each row a
weight, an estimate of how much more often the policy would be there (Uehara, Huang and Jiang,
2020). Unlike a product of ratios, such weights do not die out over a long horizon.
"""

from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from aftercast.evaluation.behavior import Overlap
from aftercast.evaluation.crossfit import CrossFitter
from aftercast.evaluation.evidence import Evidence, Floats, effective_size
from aftercast.evaluation.model import Model, Values
from aftercast.learners.fitted_q import FittedQ
from aftercast.models.encoders import Inputs
from aftercast.models.inference import in_batches
from aftercast.models.networks import Critic
from aftercast.models.scaling import padded

MOST_FEATURES = 30
ROWS_PER_FEATURE = 40


def neural_model(
    fitter: CrossFitter, actions: NDArray[Any], choices: Floats, overlap: Overlap
) -> Model:
    evidence, scaling = fitter.evidence, fitter.scaling
    data = fitter.replay(replace(evidence.logs, actions=actions))
    choices = scaling.actions(choices).astype(np.float32)
    recipe = FittedQ(jax.device_put(padded(choices, len(data.actions))), evidence.discrete)
    of_policy = _of_probabilities if evidence.discrete else _of_actions
    fitted, balanced, (weights, visits) = (np.zeros((n, len(evidence))) for n in (3, 3, 2))
    # Where the policy's discrete action was never taken, the logged one stands in for it.
    ratios = (overlap.ratio + evidence.discrete * overlap.unsupported) * evidence.weight
    solved = True
    for rows, networks in fitter.fit(recipe, data, fitter.steps(backups=True)):

        def predict(function: Any, at: Any, acts: Any, critic: Critic = networks.critic) -> Floats:
            inputs = jax.tree.map(lambda table: table[at], fitter.inputs)
            return in_batches(function, critic, inputs, acts[at])

        here, there = np.flatnonzero(rows), evidence.arrival[rows]
        outputs = [
            predict(of_policy, here, choices),
            predict(_of_actions, here, scaling.actions(actions)),
            predict(of_policy, there, choices),
        ]
        fitted[:, rows] = [scaling.logged_values(output[:, 0]) for output in outputs]
        ratio = ratios[rows]
        residuals = Values(*fitted).residuals(evidence)[rows]
        state, logged, following = _basis(outputs, ratio)
        if not evidence.discrete:
            # With these, a network that has learned little cannot pull the gain towards zero.
            offset = scaling.actions(actions)[here] - choices[here]
            offset = np.column_stack([offset, np.mean(offset**2, 1)])
            logged = np.column_stack([logged, offset])
            state, following = (np.column_stack([x, 0 * offset]) for x in (state, following))
        change, reach, exact = _balance(evidence, rows, ratio, residuals, state, logged, following)
        balanced[:, rows] = fitted[:, rows] + [x @ change for x in (state, logged, following)]
        weights[rows] = ratio * (logged @ reach)
        visits[rows] = (logged @ reach).clip(0) * evidence.weight[rows]
        solved &= exact
    corrected = Values(*balanced)
    surprise = corrected.residuals(evidence) + corrected.action - corrected.state
    doubt = surprise[evidence.usable].std() * overlap.unsupported
    return Model(Values(*fitted), corrected, weights, visits, doubt, solved)


def _basis(outputs: list[Floats], ratio: Floats) -> list[Floats]:
    """A constant, the value, and as many principal components as the rows can bear."""
    count = int(min(effective_size(ratio) / ROWS_PER_FEATURE, MOST_FEATURES))
    logged = outputs[1].astype(np.float64)
    center = logged.mean(0)
    variances, axes = np.linalg.eigh((logged - center)[:, 1:].T @ (logged - center)[:, 1:])
    kept = np.flatnonzero(variances > 1e-6 * variances[-1] + 1e-12)[::-1][: max(count - 1, 0)]
    whiten = axes[:, kept] * np.sqrt(len(logged) / variances[kept])
    value_scale = (count > 0) / (logged[:, 0].std() + 1e-3)
    return [
        np.column_stack([np.ones(len(x)), value_scale * x[:, 0], x[:, 1:] @ whiten])
        for x in (output - center for output in outputs)
    ]


def _balance(
    evidence: Evidence,
    rows: NDArray[np.bool_],
    ratio: Floats,
    residuals: Floats,
    state: Floats,
    logged: Floats,
    following: Floats,
) -> tuple[Floats, Floats, bool]:
    """The correction's coefficients, the weights' coefficients, and whether they balance."""
    instruments = ratio[:, None] * logged
    system = instruments.T @ (logged - evidence.carry[rows, None] * following)
    inverse, starts = np.linalg.pinv(system, rcond=1e-6), evidence.start[rows] @ state
    reach = inverse.T @ starts
    balances = np.linalg.norm(system.T @ reach - starts) <= 0.05 * np.linalg.norm(starts)
    return inverse @ (instruments.T @ residuals), reach, bool(balances)


@jax.jit
def _of_actions(critic: Critic, inputs: Inputs, actions: Array) -> Array:
    """The value, then the last layer's features."""
    value = critic(inputs)(actions).value()
    return jnp.column_stack([value, critic.members[0].features(inputs, actions)])


@jax.jit
def _of_probabilities(critic: Critic, inputs: Inputs, chances: Array) -> Array:
    every = jnp.arange(chances.shape[1])[:, None]
    value = jnp.sum(chances.T * critic(inputs)(every).value(), 0)
    return jnp.column_stack([value, critic.members[0].features(inputs, every)])
