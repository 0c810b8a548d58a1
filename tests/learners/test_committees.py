import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samples import doses, one_step

import aftercast as ac
from aftercast.models.committee import Committee
from aftercast.models.distributions import Categorical, GaussianMixture
from aftercast.models.mixed import MixedDistribution


def pooled(*opinions):
    return Committee(tuple((lambda inputs, own=own: own) for own in opinions))(None)


def mixture(logits, means):
    means = jnp.array(means, float)[None, :, None]
    bounds = jnp.array([[-9.0], [9.0]])
    return GaussianMixture(jnp.array([logits], float), means, jnp.full_like(means, -1), *bounds)


def test_members_that_nearly_agree_are_averaged():
    mode = pooled(*(mixture([0], [mean]) for mean in (0.9, 1.0, 1.25))).mode()
    assert mode.item() == pytest.approx(1.05, abs=0.002)


def test_members_that_pass_on_opposite_sides_do_not_meet_in_the_middle():
    right, left = mixture([0.1, 0], [2, -2]), mixture([0, 0.1], [2, -2])
    assert pooled(right, left, left).mode().item() == pytest.approx(-2)


@pytest.mark.parametrize("kind", ["discrete", "continuous", "mixed"])
def test_each_member_has_an_equal_say_however_large_its_logits(kind):
    amounts = [mixture([0, 1], [-1, 0]), mixture([30, 28], [0.5, 1])]
    choices = np.random.default_rng(0).normal(size=(2, 1, 2, 3))
    opinions, action = {
        "discrete": ([Categorical(each.logits) for each in amounts], [1]),
        "continuous": (amounts, [[0.2]]),
        "mixed": (
            [MixedDistribution(*each, None, (3,)) for each in zip(amounts, choices, strict=True)],
            [[0.2, 0, 1, 0]],
        ),
    }[kind]
    *own, together = (
        np.exp(each.log_prob(jnp.array(action))) for each in (*opinions, pooled(*opinions))
    )
    assert together == pytest.approx(np.mean(own), rel=1e-5)


def test_each_seed_has_its_own_members_and_the_first_is_the_policy_that_it_would_train_alone():
    logs, options, records = one_step(doses(300)), {"steps": 20, "evaluate": False}, []
    runs = ac.fit_seeds(logs, ac.CRR(members=2), seeds=[0, 1], callback=records.append, **options)
    assert [(each["seed"], each["step"]) for each in records] == [
        (0, 10),
        (1, 10),
        (0, 20),
        (1, 20),
    ]

    def weights(actor):
        return np.concatenate([np.ravel(leaf) for leaf in jax.tree.leaves(actor)]).tobytes()

    members = [weights(each) for run in runs for each in run.policy.networks.actor.members]
    assert len(set(members)) == 4
    assert members[2] == weights(ac.fit(logs, ac.CRR(), seed=1, **options).policy.networks.actor)
    alone = ac.fit(logs, ac.CRR(members=2), seed=1, **options).policy
    assert members[2:] == [*map(weights, alone.networks.actor.members)]
