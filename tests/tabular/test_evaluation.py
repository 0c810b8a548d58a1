import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from tabular.random_tables import random_problem

from aftercast import tabular
from aftercast.errors import InputError


def test_an_endless_reward_sums_geometrically():
    assert_allclose(tabular.q_values(tabular.MDP([[[1]]], [[1]], [1], 0.9), [[1]]), [[10]])


@pytest.mark.parametrize(("discount", "expected"), [(0.5, [0.25, 0.5, 1]), (1, [1, 1, 1])])
def test_a_chain_that_ends(discount, expected):
    last = [[0], [0], [1]]
    mdp = tabular.MDP(np.eye(3, k=1)[:, None], last, [1, 0, 0], discount, terminal=last)
    assert_allclose(tabular.q_values(mdp, np.ones((3, 1)))[:, 0], expected)


def test_sparse_and_dense_transitions_agree():
    mdp, _, policy = random_problem(1)
    flat = mdp.transitions.reshape(policy.size, -1)
    for given in sparse.csr_matrix(flat), sparse.coo_array(flat), mdp.transitions.astype("f4"):
        other = tabular.MDP(given, mdp.rewards, mdp.initial, mdp.discount)
        assert_allclose(tabular.q_values(other, policy), tabular.q_values(mdp, policy), rtol=1e-6)


@pytest.mark.parametrize("shares", [[1], [0.99, 0.01], [0.25] * 4], ids=str)
def test_a_large_random_process_has_the_values_that_it_was_built_from(shares):
    rng, states = np.random.default_rng(0), 20_000
    places = np.arange(states).repeat(len(shares)), rng.integers(states, size=states * len(shares))
    transitions = sparse.csr_array((np.tile(shares, states), places), shape=(states, states))
    values = rng.normal(size=states) + 5
    rewards = values - 0.999 * transitions @ values
    mdp = tabular.MDP(transitions, rewards[:, None], np.full(states, 1 / states), 0.999)
    assert_allclose(tabular.state_values(mdp, np.ones((states, 1))), values, atol=1e-8)


def test_a_chain_of_100_000_states_counts_its_steps():
    states = 100_000
    ones, first = np.ones((states, 1)), np.eye(1, states)[0]
    mdp = tabular.MDP(sparse.eye_array(states, k=1), ones, first, 1, terminal=first[::-1, None])
    assert_allclose(tabular.state_values(mdp, ones), np.arange(states, 0, -1))


def waiting_room(wait, leave, after=0):
    """In state 0, action 0 stays and action 1 leads through state 1 to an absorbing state."""
    rewards = [[wait, leave], [after, after], [0, 0]]
    return tabular.MDP(np.eye(3)[[[0, 1], [2, 2], [2, 2]]], rewards, [1, 0, 0], 1)


def test_discount_1_refuses_only_rewards_without_end():
    stay, either = [[1, 0]] * 3, [[0.5, 0.5]] * 3
    assert tabular.value(waiting_room(0, 5), stay) == 0
    assert tabular.value(waiting_room(-1, 5), either) == pytest.approx(4)
    for solve in tabular.q_values, tabular.sarsa, tabular.one_step, tabular.cql, tabular.crr:
        with pytest.raises(InputError, match="not finite at discount 1: from state 0"):
            solve(waiting_room(-1, 5), stay)
    with pytest.raises(InputError, match="not finite"):
        tabular.q_learning(waiting_room(1, 5), max_iterations=100)


def test_q_learning_at_discount_1_earns_what_it_claims_or_says_otherwise():
    mdp = waiting_room(0, 5)
    solution = tabular.q_learning(mdp)
    assert solution.converged
    assert tabular.value(mdp, solution.policy) == pytest.approx(5)
    # Waiting keeps the first iteration's value of 1 alive, though leaving earns 1 − 2.
    assert not tabular.q_learning(waiting_room(0, 1, after=-2)).converged


def test_cql_does_not_penalize_an_absorbing_state_for_ever():
    assert tabular.cql(waiting_room(-1, 5), [[0.9, 0.1]] * 3).converged


def test_icu_sepsis_has_its_published_survival_rates():
    if not (data := os.environ.get("AFTERCAST_DATA")):
        pytest.skip("AFTERCAST_DATA does not name a folder that holds icu_sepsis")
    model = dict(np.load(Path(data) / "icu_sepsis" / "dynamics.npz"))
    mdp = tabular.MDP(model["tx_mat"], np.vecdot(model["tx_mat"], model["r_mat"]), model["d_0"], 1)
    optimal = tabular.q_learning(mdp)
    policies = np.full(mdp.shape, 1 / 25), model["expert_policy"], optimal.policy
    assert optimal.converged
    assert_allclose(
        [tabular.value(mdp, p) for p in policies], [0.78007, 0.78184, 0.87514], atol=1e-5
    )
