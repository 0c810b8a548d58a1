"""The results of "A Connection between One-Step RL and Critic Regularization".

Each is checked against a linear solve, beside a control that breaks an assumption and must differ.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import brentq, minimize_scalar
from scipy.special import softmax
from tabular.random_tables import SEEDS, distance, random_problem

from aftercast import tabular
from aftercast.tabular import Coefficients, classifier_actor_critic, regularized_critic

pytestmark = pytest.mark.parametrize("seed", SEEDS)
HALF = Coefficients(critic=0.5, td=1, kl=0)


def proportional(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def targets(mdp, q, next_actions):
    return mdp.rewards + mdp.discount * mdp.transitions @ (next_actions * q).sum(axis=1)


def minimizers(loss, *tables):
    """Each pair's best Q, found by search and not by algebra."""

    def search(*entries):
        return minimize_scalar(loss, args=entries, bounds=(0, 100), options={"xatol": 1e-10}).x

    return np.vectorize(search)(*tables)


def cross_entropy(q, positive, negative):
    return -positive * np.log(q / (q + 1)) - negative * np.log(1 / (q + 1))


def test_lemma_4_1_the_classifier_learns_the_policys_values(seed):
    mdp, behavior, policy = random_problem(seed)
    q = regularized_critic(mdp, behavior, policy, "none")
    assert_allclose(q, tabular.q_values(mdp, policy), rtol=1e-9)
    assert_allclose(minimizers(cross_entropy, targets(mdp, q, policy), 1), q, rtol=1e-5)
    assert distance(regularized_critic(mdp, behavior, policy, HALF), q) > 0.01


def test_lemma_4_2_the_regularized_critic_learns_the_behaviors_values(seed):
    mdp, behavior, policy = random_problem(seed)
    expected = tabular.q_values(mdp, behavior) * behavior / policy
    assert_allclose(regularized_critic(mdp, behavior, policy), expected, rtol=1e-9)
    assert distance(regularized_critic(mdp, behavior, policy, HALF), expected) > 0.01


@pytest.mark.parametrize("strength", [0.5, 1])
def test_the_regularized_critic_minimizes_equation_6(seed, strength):
    mdp, behavior, policy = random_problem(seed)
    q = regularized_critic(mdp, behavior, policy, Coefficients(strength, td=1, kl=0))

    def loss(q, target, logged, learned):
        return logged * cross_entropy(q, target, 1) + strength * (learned - logged) * np.log(q + 1)

    assert_allclose(minimizers(loss, targets(mdp, q, policy), behavior, policy), q, rtol=1e-5)


def test_theorem_4_3_both_regularizers_give_one_objective_and_one_policy(seed):
    mdp, behavior, policy = random_problem(seed)
    q = tabular.q_values(mdp, behavior)
    objective = np.vecdot(policy, np.log(q * behavior / policy))
    for regularize, holds in ("critic", True), ("actor", True), (HALF, False), ("none", False):
        solution = classifier_actor_critic(mdp, behavior, regularize)
        assert solution.converged
        error = distance(solution.policy, proportional(behavior * q))
        assert error < 1e-9 if holds else error > 0.01
    for regularize, holds in ("critic", True), (HALF, False):
        critic = regularized_critic(mdp, behavior, policy, regularize)
        error = distance(np.vecdot(policy, np.log(critic)), objective)
        assert error < 1e-9 if holds else error > 0.01


@pytest.mark.parametrize("share", [0.2, 0.7])
def test_theorem_b_1_matching_coefficients_give_one_objective_and_one_policy(seed, share):
    mdp, behavior, policy = random_problem(seed)
    q = tabular.q_values(mdp, behavior)
    matched, mismatched = Coefficients(share, share, 0), Coefficients(share, 1, 0)
    expected = q * behavior / (share * policy + (1 - share) * behavior)
    assert_allclose(regularized_critic(mdp, behavior, policy, matched), expected, rtol=1e-9)
    assert distance(regularized_critic(mdp, behavior, policy, mismatched), expected) > 1e-3

    # At the equilibrium, Q·β/m is one level for the actions taken, and below it for the others.
    def taken(level, state):
        return behavior[state] * np.maximum(q[state] / level - (1 - share), 0) / share

    levels = [brentq(lambda c, s=s: taken(c, s).sum() - 1, 1e-6, 1e3) for s in range(len(q))]
    equilibrium = np.array([taken(level, state) for state, level in enumerate(levels)])
    for regularize in matched, Coefficients(0, 0, share):
        solution = classifier_actor_critic(mdp, behavior, regularize)
        assert solution.converged
        assert distance(solution.policy, equilibrium) < 1e-8
    control = classifier_actor_critic(mdp, behavior, Coefficients(share / 2, share / 2, 0))
    assert distance(control.policy, equilibrium) > 0.01


def test_theorem_b_1_under_a_squared_loss_needs_a_quadratic_penalty(seed):
    mdp, behavior, policy = random_problem(seed)
    mixture = 0.6 * policy + 0.4 * behavior
    q = tabular.q_values(mdp, behavior) * behavior / mixture

    def error(loss):
        return distance(minimizers(loss, targets(mdp, q, mixture), behavior, mixture), q)

    assert error(lambda q, y, b, m: b * y / (q + 1) ** 2 + m * (q / (q + 1)) ** 2) < 1e-4
    assert error(lambda q, y, b, m: b * (q - y) ** 2 + (m - b) * q**2) < 1e-4
    assert error(lambda q, y, b, m: b * (q - y) ** 2 + (m - b) * q) > 0.01  # CQL's own penalty


def test_theorem_c_1_for_goals(seed):
    mdp, behavior, policy = random_problem(seed)
    visits = np.random.default_rng(seed).dirichlet(np.full(len(behavior), 5))
    actor, critic, half, none = (
        tabular.c_learning(mdp, behavior, regularize, visits=visits)
        for regularize in ("actor", "critic", HALF, "none")
    )
    assert all(solution.converged for solution in (actor, critic, half, none))
    assert distance(critic.policy, actor.policy) < 1e-8
    assert distance(half.policy, actor.policy) > 0.01
    for goal, density in enumerate(visits):
        task = mdp.with_rewards((1 - mdp.discount) * mdp.transitions[..., goal] / density)
        q = tabular.q_values(task, behavior)
        assert_allclose(actor.q_values[goal], q, atol=1e-9)
        assert_allclose(critic.q_values[goal] * critic.policy[goal], q * behavior, atol=1e-9)
        assert_allclose(
            regularized_critic(task, behavior, policy), q * behavior / policy, atol=1e-8
        )
        assert_allclose(none.q_values[goal], tabular.q_learning(task).q_values, atol=1e-8)
    # The odds, times the goals' density, are the distribution of future states.
    assert_allclose(np.einsum("gsa,g->sa", actor.q_values, visits), 1)


def test_theorem_d_1_for_success_examples(seed):
    mdp, behavior, policy = random_problem(seed)
    examples, visits = np.random.default_rng(seed).dirichlet(np.ones(len(behavior)), 2)
    actor, critic, half, none = (
        tabular.rce(mdp, behavior, examples, regularize, visits)
        for regularize in ("actor", "critic", HALF, "none")
    )
    assert all(solution.converged for solution in (actor, critic, half, none))
    task = mdp.with_rewards(np.outer((1 - mdp.discount) * examples / visits, np.ones(mdp.shape[1])))
    q = tabular.q_values(task, behavior)
    assert_allclose(actor.q_values, q, rtol=1e-8)
    assert_allclose(regularized_critic(task, behavior, policy), q * behavior / policy, rtol=1e-8)
    assert_allclose(none.q_values, tabular.q_learning(task).q_values, rtol=1e-8)
    assert distance(critic.policy, proportional(behavior * q)) < 1e-8
    assert distance(critic.policy, actor.policy) < 1e-8
    assert distance(half.policy, actor.policy) > 1e-3

    # Eq. 20's masses, written out with the densities that its proof drops.
    future = mdp.discount * mdp.transitions @ np.vecdot(critic.policy, critic.q_values)
    positive = behavior * ((1 - mdp.discount) * examples[:, None] + visits[:, None] * future)
    assert_allclose(critic.q_values, positive / (visits[:, None] * critic.policy), rtol=1e-7)


def test_a_1_single_sample_labels_give_a_lower_bound(seed):
    mdp, _, policy = random_problem(seed)

    def limit(mdp, policy, scale):
        draws = mdp.transitions[..., None] * policy
        q = np.zeros(mdp.shape)
        for _ in range(200):
            y = mdp.rewards[..., None, None] + mdp.discount * q
            q = (draws * y * scale(y)).sum(axis=(2, 3)) / (draws * scale(y)).sum(axis=(2, 3))
        return q

    exact = tabular.q_values(mdp, policy)
    assert (limit(mdp, policy, lambda y: 1 / (y + 1)) < exact - 1e-3).all()
    # The weights y and 1 of Eq. 3's last line have no bias.
    assert_allclose(limit(mdp, policy, np.ones_like), exact)
    # Nor is there any when neither the policy nor the transitions are random.
    fixed = np.eye(mdp.shape[1])[policy.argmax(axis=1)]
    bias = distance(limit(mdp, fixed, lambda y: 1 / (y + 1)), tabular.q_values(mdp, fixed))
    assert bias > 1e-3 if seed % 2 else bias < 1e-9


def test_a_5_a_policy_gradient_actor_reaches_the_same_policy(seed):
    mdp, behavior, start = random_problem(seed)
    q = tabular.q_values(mdp, behavior)

    def ascend(score):
        logits = np.log(start)
        for _ in range(120):
            policy = softmax(logits, axis=1)
            scores = score(policy)
            logits += 1.5 * policy * (scores - np.vecdot(policy, scores)[:, None])
        return softmax(logits, axis=1)

    def against(regularize):
        return lambda p: np.log(regularized_critic(mdp, behavior, p, regularize, tolerance=1e-4))

    one_step = ascend(lambda policy: np.log(q * behavior / policy))
    assert distance(one_step, proportional(behavior * q)) < 2e-3
    assert distance(ascend(against("critic")), one_step) < 1e-3
    assert distance(ascend(against(HALF)), one_step) > 0.01
