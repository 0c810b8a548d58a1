"""Losses against numbers worked out by hand."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from aftercast.learners.cql import thinned_soft_maximum
from aftercast.learners.crr import FilteredRegression
from aftercast.learners.losses import td_loss, td_target, under, weighted_likelihood
from aftercast.learners.recipe import Batch, Context, Decision, Hop
from aftercast.models.critics import Critic, Prediction
from aftercast.models.distributions import Candidates, Categorical, GaussianMixture
from aftercast.models.networks import Networks
from aftercast.models.values import HistogramHead, ScalarHead

UNBOUNDED = ScalarHead(jnp.array([-1e9, 1e9]))
QUARTER = Categorical(jnp.log(jnp.array([[0.25, 0.75]])))


def critic(*tables, head=UNBOUNDED):
    """Members that give each action a fixed value."""
    members = [lambda _, t=t: lambda action: jnp.array(t)[action][..., None] for t in tables]
    return Critic(tuple(members), head)


def decision(*actions):
    return Decision(jnp.zeros(len(actions), int), None, jnp.array(actions))


def hop(reward, discount, action=0, continues=False):
    arrival = decision(action)
    return Hop(jnp.array([reward]), jnp.array([discount]), arrival, jnp.array([continues]))


def context(target, *hops, logged=(0,)):
    return Context(Batch(decision(*logged), hops), target, jax.random.key(0))


@pytest.mark.parametrize(
    ("target", "hops", "expected"),
    [
        (critic([4.0, 8.0]), [hop(1.0, 0.5)], 1 + 0.5 * 7),
        (critic([4.0, 8.0]), [hop(1.0, 0.0)], 1),
        (critic([4.0, 8.0], [6.0, 4.0]), [hop(1.0, 0.5)], 1 + 0.5 * 4),
        (critic([4.0, 8.0], head=ScalarHead(jnp.array([0, 6]))), [hop(1.0, 0.5)], 1 + 0.5 * 6),
        # The logged action is followed with chance 0.75, and is then worth 2 + 0.5 × 7.
        (critic([4.0, 8.0]), [hop(1.0, 0.5, 1, True), hop(2.0, 0.5)], 1 + 0.5 * (1 + 0.75 * 5.5)),
        (critic([4.0, 8.0]), [hop(1.0, 0.5, 1, False), hop(2.0, 0.5)], 1 + 0.5 * 7),
    ],
    ids=["expectation", "terminal", "lower critic", "bounded", "tree backup", "episode's end"],
)
def test_td_target(target, hops, expected):
    found = td_target(under(lambda _: QUARTER), context(target, *hops))
    assert found.shape == (1, 1)
    assert found.item() == pytest.approx(expected)


def test_td_loss_is_the_critics_mean_squared_error():
    batch = context(critic([4.0, 8.0]), hop(1.0, 0.5))
    loss, _ = td_loss(critic([3.5, 0.0], [7.5, 0.0]), under(lambda _: QUARTER), batch)
    assert loss == pytest.approx((1**2 + 3**2) / 2)


def test_a_histogram_shares_moved_mass_between_neighbouring_atoms():
    head = HistogramHead(jnp.array([0.0, 1.0, 2.0]))
    # The atoms land on 1.25, 1.75 and, past the edge, 2.25.
    moved = head.backup(jnp.array([[0.4, 0.4, 0.2]]), jnp.array([1.25]), jnp.array([0.5]))
    assert moved[0].tolist() == pytest.approx([0, 0.4, 0.6])
    assert head.loss(jnp.zeros((1, 3)), moved).item() == pytest.approx(math.log(3))


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"temperature": 2.0}, [math.exp(-1.5), math.exp(0.5)]),
        ({"temperature": 0.25}, [math.exp(-12), 20]),
        ({"filter": "binary"}, [0, 1]),
        ({"filter": "binary_max", "draws": 50}, [0, 1]),
    ],
)
def test_crr_weighs_the_likelihood_by_the_filtered_advantage(settings, weights):
    # Values of 4 and 8 average 7 under the policy, so the advantages are −3 and 1.
    recipe = FilteredRegression(**{"temperature": None} | settings)
    networks = Networks(lambda _: Categorical(QUARTER.logits.repeat(2, 0)), critic([4.0, 8.0]))
    loss, _ = recipe.actor_loss(networks, context(None, logged=(0, 1)))
    assert loss == pytest.approx(-np.average(np.log([0.25, 0.75]), weights=weights), rel=1e-5)


def test_weights_that_would_broadcast_are_refused():
    with pytest.raises(AssertionError):
        weighted_likelihood(QUARTER, jnp.array([0]), jnp.ones((1, 1)))


def test_a_forbidden_action_leaves_gradients_finite():
    def loss(logits):
        policy = Categorical(jnp.where(jnp.array([[True, False]] * 2), logits, -jnp.inf))
        return weighted_likelihood(policy, jnp.array([0, 1]), jnp.array([1.0, 0.0]))

    value, gradient = jax.value_and_grad(loss)(jnp.zeros((2, 2)))
    assert value == 0
    assert not gradient.any()


def test_mixture_density_draws_and_mode():
    means, scales = jnp.array([[[-2.0], [1.0]]]), jnp.array([[[0.1], [0.2]]])
    mixture = GaussianMixture(QUARTER.logits, means, jnp.log(scales), jnp.array([-9]), jnp.ones(1))
    density = 0.25 * stats.norm.pdf(0.8, -2, 0.1) + 0.75 * stats.norm.pdf(0.8, 1, 0.2)
    assert mixture.log_prob(jnp.array([[0.8]])).item() == pytest.approx(math.log(density), 1e-4)
    draws = np.asarray(mixture.sample(jax.random.key(0), 4000))
    assert np.mean(draws < -1) == pytest.approx(0.25, abs=0.03)
    assert draws[draws < -1].std() == pytest.approx(0.1, rel=0.1)
    assert draws.max() == 1
    assert mixture.mode().item() == pytest.approx(1)
    overlapping = mixture._replace(means=jnp.array([[[0.0], [0.2]]]))
    assert overlapping.mode().item() == pytest.approx(0.15, abs=0.002)


def test_a_thinned_soft_maximum_has_the_exact_value_and_an_unbiased_gradient():
    rng = np.random.default_rng(0)
    actions, weights = rng.normal(size=(12, 1, 2)), rng.dirichlet(np.ones(12))[:, None]
    draws = Candidates(jnp.tile(actions, (1, 4000, 1)), jnp.tile(weights, (1, 4000)))

    def maximum(slopes):
        def q(action):
            return Prediction(
                jnp.einsum("cp,dbp->cdb", slopes, action)[..., None], ScalarHead(None)
            )

        return thinned_soft_maximum(q, draws, 0.5, jax.random.key(0)).mean(1).sum()

    slopes = np.array([[1.0, -0.5], [0.2, 0.8]])
    masses = weights.T * np.exp(slopes @ actions[:, 0].T / 0.5)
    value, gradient = jax.value_and_grad(maximum)(jnp.array(slopes))
    assert value == pytest.approx(0.5 * np.log(masses.sum(1)).sum(), abs=1e-4)
    expected = masses / masses.sum(1, keepdims=True) @ actions[:, 0]
    np.testing.assert_allclose(gradient, expected, atol=0.03)
