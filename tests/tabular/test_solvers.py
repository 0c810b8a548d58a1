import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax
from tabular.random_tables import SEEDS, bandit, distance, random_problem

from aftercast import tabular
from aftercast.errors import DivergenceError
from aftercast.tabular import Coefficients, classifier_actor_critic

seeded = pytest.mark.parametrize("seed", SEEDS)
ITERATIVE = {
    "sarsa": tabular.sarsa,
    "q_learning": tabular.q_learning,
    "cql": tabular.cql,
    "crr": tabular.crr,
    "classifier": classifier_actor_critic,
    "c_learning": tabular.c_learning,
    "rce": lambda mdp, behavior, **limits: tabular.rce(mdp, behavior, mdp.initial, **limits),
}


@pytest.mark.parametrize("solve", ITERATIVE.values(), ids=ITERATIVE)
def test_solvers_report_convergence_and_stay_within_the_support(solve):
    mdp, behavior, _ = random_problem(1)
    behavior[:, 0] = 0
    behavior /= behavior.sum(axis=1, keepdims=True)
    stopped, solution = solve(mdp, behavior, max_iterations=2), solve(mdp, behavior)
    assert (stopped.converged, stopped.iterations, solution.converged) == (False, 2, True)
    assert solution.policy.dtype == solution.q_values.dtype == np.float64
    assert not solution.policy[..., 0].any()
    assert_allclose(solution.policy.sum(axis=-1), 1)


@seeded
def test_sarsa_reaches_the_linear_solution(seed):
    mdp, behavior, _ = random_problem(seed)
    assert_allclose(tabular.sarsa(mdp, behavior).q_values, tabular.q_values(mdp, behavior), 1e-9)


def test_q_learning_finds_the_best_of_all_deterministic_policies():
    rng = np.random.default_rng(0)
    mdp = tabular.MDP(rng.dirichlet([0.3] * 4, (4, 3)), rng.normal(size=(4, 3)), [0.25] * 4, 0.9)
    policies = [np.eye(3)[list(actions)] for actions in itertools.product(range(3), repeat=4)]
    best = max(policies, key=lambda policy: tabular.value(mdp, policy))
    solution = tabular.q_learning(mdp)
    assert_allclose(solution.policy, best)
    assert_allclose(solution.q_values, tabular.q_values(mdp, best))


def test_bc_shares_out_the_counts():
    mdp = tabular.MDP(np.full((2, 2, 2), 0.5), [[1, 0], [0, 0]], [1, 0], 0)
    assert_allclose(tabular.bc(mdp, [[3, 1], [0, 0]]).policy, [[0.75, 0.25], [0.5, 0.5]])


def test_one_step_tilts_the_behavior_by_its_values():
    mdp, behavior = bandit([0, np.log(3), 1e6]), [[0.8, 0.2, 0]]
    assert_allclose(tabular.one_step(mdp, behavior).policy, [[4 / 7, 3 / 7, 0]])
    assert_allclose(tabular.one_step(mdp, behavior, 0.5).policy, [[4 / 13, 9 / 13, 0]])


@seeded
@pytest.mark.parametrize(("penalty", "temperature"), [(0, 1), (0.1, 0.05), (10, 1)])
def test_cql_minimizes_its_loss(seed, penalty, temperature):
    mdp, behavior, _ = random_problem(seed)
    solution = tabular.cql(mdp, behavior, penalty, temperature)

    def soft_values(q):
        return temperature * logsumexp(q / temperature, axis=1, b=1 / mdp.shape[1])

    targets = mdp.rewards + mdp.discount * mdp.transitions @ soft_values(solution.q_values)

    def loss(q):
        q = q.reshape(mdp.shape)
        pessimism = soft_values(q).sum() - (behavior * q).sum()
        return (behavior * (q - targets) ** 2).sum() / 2 + penalty * pessimism

    assert solution.converged
    found = minimize(loss, solution.q_values.ravel() + 0.1, tol=1e-7).x
    assert_allclose(solution.q_values.ravel(), found, atol=1e-4)
    assert_allclose(solution.policy, softmax(solution.q_values / temperature, axis=1), atol=1e-9)


@seeded
def test_cql_runs_from_q_learning_to_bc(seed):
    mdp, behavior, _ = random_problem(seed)
    weak = tabular.cql(mdp, behavior, 0, temperature=1e-6)
    assert distance(weak.q_values, tabular.q_learning(mdp).q_values) < 1e-4
    assert distance(tabular.cql(mdp, behavior, 1e4).policy, behavior) < 1e-3


@pytest.mark.parametrize(
    ("settings", "second"),
    [
        ({}, 0.7310586),
        ({"temperature": 0.5}, 0.8807971),
        ({"filter": "binary"}, 1),
        ({"filter": "binary_max"}, 1),
    ],
)
def test_crr_on_two_equally_logged_actions(settings, second):
    solution = tabular.crr(bandit([0, 1]), [[0.5, 0.5]], **settings)
    assert solution.converged
    assert_allclose(solution.q_values, [[0, 1]])
    assert solution.policy[0, 1] == pytest.approx(second)


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({"max_weight": 2}, [np.exp(-1.5), np.exp(-0.5), np.exp(0.5), 2]),
        ({"filter": "binary"}, [0, 0, 1, 1]),
        ({"filter": "binary_max", "baseline_draws": 2}, [0, 1, 4, 9]),
    ],
)
def test_crrs_first_step_shows_its_filter(settings, weights):
    solution = tabular.crr(bandit([0, 1, 2, 3]), [[0.25] * 4], max_iterations=1, **settings)
    assert_allclose(solution.policy[0], np.divide(weights, sum(weights)))


@seeded
def test_crr_filters_by_the_values_of_its_own_policy(seed):
    mdp, behavior, _ = random_problem(seed)
    solution = tabular.crr(mdp, behavior, temperature=0.3)
    q = tabular.q_values(mdp, solution.policy)
    assert_allclose(solution.policy, softmax(np.log(behavior) + q / 0.3, axis=1), atol=1e-9)
    assert distance(solution.policy, tabular.one_step(mdp, behavior, 0.3).policy) > 1e-3
    for name in "binary", "binary_max":
        solution = tabular.crr(mdp, behavior, name)
        assert solution.converged
        assert_allclose(solution.q_values, tabular.q_learning(mdp).q_values)


def test_the_game_is_played_one_step_at_a_time():
    # The first critic is r·β/β, and the first actor step multiplies β by its square root.
    solution = classifier_actor_critic(bandit([1, 4]), [[0.5, 0.5]], "critic", max_iterations=1)
    assert_allclose(solution.q_values, [[1, 4]])
    assert_allclose(solution.policy, [[1 / 3, 2 / 3]])
    mdp, behavior, policy = random_problem(0)
    with pytest.raises(DivergenceError, match="did not converge in 3 iterations"):
        tabular.regularized_critic(mdp, behavior, policy, max_iterations=3)


def test_a_greedy_actor_circles_the_equilibrium_as_closely_as_it_is_slow():
    mdp, behavior, _ = random_problem(1)
    equilibrium = classifier_actor_critic(mdp, behavior, "critic").policy
    for rate in 0.5, 0.01:
        solution = classifier_actor_critic(mdp, behavior, "critic", rate, max_iterations=1000)
        assert not solution.converged
        assert rate / 10 < distance(solution.policy, equilibrium) < rate


@seeded
def test_a_coefficient_above_1_shrinks_the_step_from_the_behavior(seed):
    mdp, behavior, _ = random_problem(seed)
    step = classifier_actor_critic(mdp, behavior, "actor").policy - behavior
    solution = classifier_actor_critic(mdp, behavior, Coefficients(critic=4, td=1, kl=0))
    assert solution.converged
    assert_allclose(solution.policy, behavior + step / 4, atol=1e-9)


def test_the_game_drops_worthless_actions_and_keeps_the_behavior_where_all_are():
    # From state 0, action 0 leads to a dead end and action 1 to a reward two steps later.
    transitions = np.eye(4)[[[3, 1], [2, 2], [3, 3], [3, 3]]]
    mdp = tabular.MDP(transitions, [[0, 0], [0, 0], [1, 1], [0, 0]], [1, 0, 0, 0], 1)
    solution = classifier_actor_critic(mdp, [[0.9, 0.1]] * 4, "critic")
    assert solution.converged
    assert_allclose(solution.policy, [[0, 1], [0.9, 0.1], [0.9, 0.1], [0.9, 0.1]])


def test_c_learning_heads_for_the_chosen_goals():
    world = tabular.gridworld(np.zeros((1, 3)), discount=0.5)
    solution = tabular.c_learning(world, np.full(world.shape, 0.2), "none", goals=[2, 0])
    assert [list(tabular.MOVES)[a] for a in solution.policy[:, 1].argmax(axis=1)] == [
        "right",
        "left",
    ]
