"""Fitted Q evaluation on the shared trainer, with a linear correction of what it got wrong.

The correction is least-squares TD on the network's last layer. Its adjoint gives each row a
weight, an estimate of how much more often the policy would be there (Uehara, Huang and Jiang,
2020). Unlike a product of ratios, such weights do not die out over a long horizon.
"""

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
from aftercast.models.critics import Critic
from aftercast.models.inference import in_batches
from aftercast.models.inputs import Inputs
from aftercast.models.scaling import padded

MOST_FEATURES = 30
ROWS_PER_FEATURE = 40


def neural_model(
    fitter: CrossFitter, actions: NDArray[Any], choices: Floats, overlap: Overlap
) -> Model:
    evidence, scaling = fitter.evidence, fitter.scaling
    data = fitter.replay(actions)
    choices = scaling.actions(choices).astype(np.float32)
    recipe = FittedQ(jax.device_put(padded(choices, len(data.actions))), evidence.discrete)
    of_policy = _of_probabilities if evidence.discrete else _of_actions
    fitted, balanced, (weights, visits) = (np.zeros((n, len(evidence))) for n in (3, 3, 2))
    # Where the policy's discrete action was never taken, the logged one stands in for it.
    ratios = (overlap.ratio + evidence.discrete * overlap.unsupported) * evidence.weight
    actions = scaling.actions(actions)

    def fill_in(rows: NDArray[np.bool_], critic: Critic) -> bool:
        """One fold's rows of the arrays above. Its features are large, and are freed on return."""

        def predict(function: Any, at: NDArray[Any], acts: NDArray[Any]) -> Floats:
            return in_batches(function, critic, fitter.timeline, at, acts)

        here, there, ratio = np.flatnonzero(rows), evidence.arrival[rows], ratios[rows]
        outputs = [
            predict(of_policy, here, choices),
            predict(_of_actions, here, actions),
            predict(of_policy, there, choices),
        ]
        fitted[:, rows] = [scaling.logged_values(output[:, 0]) for output in outputs]
        residuals = Values(*fitted).residuals(evidence)[rows]
        outputs = _basis(outputs, ratio)
        if not evidence.discrete:
            # With these, a network that has learned little cannot pull the gain towards zero.
            offset = actions[here] - choices[here]
            offset = np.column_stack([offset, np.mean(offset**2, 1)])
            for i, extra in enumerate((0 * offset, offset, 0 * offset)):
                outputs[i] = np.column_stack([outputs[i], extra])
        state, logged, following = outputs
        change, reach, exact = _balance(evidence, rows, ratio, residuals, state, logged, following)
        balanced[:, rows] = fitted[:, rows] + [x @ change for x in outputs]
        weights[rows] = ratio * (logged @ reach)
        visits[rows] = (logged @ reach).clip(0) * evidence.weight[rows]
        return exact

    folds = fitter.fit(recipe, data, fitter.steps(backups=True))
    solved = [fill_in(rows, networks.critic) for rows, networks in folds]
    corrected = Values(*balanced)
    surprise = corrected.residuals(evidence) + corrected.action - corrected.state
    doubt = surprise[evidence.usable].std() * overlap.unsupported
    return Model(Values(*fitted), corrected, weights, visits, doubt, all(solved))


def _basis(outputs: list[Floats], ratio: Floats) -> list[Floats]:
    """A constant, the value, and as many principal components as the rows can bear."""
    count = int(min(effective_size(ratio) / ROWS_PER_FEATURE, MOST_FEATURES))
    center, covariance = outputs[1].mean(0, dtype=np.float64), np.cov(outputs[1].T, bias=True)
    variances, axes = np.linalg.eigh(covariance[1:, 1:])
    kept = np.flatnonzero(variances > 1e-6 * variances[-1] + 1e-14)[::-1][: max(count - 1, 0)]
    projection = np.zeros((len(center), 2 + len(kept)))
    projection[0, 1] = (count > 0) / (np.sqrt(covariance[0, 0]) + 1e-3)
    projection[1:, 2:] = axes[:, kept] / np.sqrt(variances[kept])
    shift = np.eye(2 + len(kept))[0] - center @ projection
    return [output @ projection + shift for output in outputs]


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
    value = jnp.sum(chances.T * critic(inputs)(None).value(), 0)
    return jnp.column_stack([value, critic.members[0].features(inputs, chances)])
