"""Whole fits on logs whose values and best actions are known."""

import numpy as np
import polars as pl
import pytest
from samples import bandit, one_step, play, random_mdp, read_played

import aftercast as ac

DISCRETE = [ac.CRR(), ac.OneStep(), ac.CQL(), ac.IQL(), ac.ClassifierAC()]


def each(learners):
    return pytest.mark.parametrize("learner", learners, ids=lambda learner: learner.name)


def fitted(logs, learner=None, **options):
    return ac.fit(logs, learner or ac.CRR(), evaluate=False, **options).policy


def repeated(episode, times=50):
    columns = {name: np.tile(values, times) for name, values in episode.items()}
    return columns | {"episode_id": np.arange(times).repeat(len(episode["reward"]))}


@pytest.mark.parametrize(
    ("learner", "action"),
    [(learner, [0, 1, 0, 1, 1]) for learner in (*DISCRETE, ac.Tabular())]
    + [(learner, [0.1, 0.5, 0.9, 0.3, 0.7]) for learner in (ac.CRR(), ac.OneStep(), ac.ReBRAC())],
)
def test_a_timeout_is_not_an_end(learner, action):
    episode = {"obs": [0.0] * 5, "action": action, "reward": [1.0] * 5, "timeout": [0, 0, 0, 0, 1]}
    policy = fitted(ac.read_logs(repeated(episode)), learner, discount=0.9)
    assert policy.q_values([[0.0]], action[:1]) == pytest.approx([10], abs=0.1)


@pytest.mark.parametrize("learner", [ac.CRR(n_step=3), ac.CRR(atoms=31), ac.Tabular(), *DISCRETE])
@pytest.mark.parametrize(("discount", "values"), [(0.5, [0.25, 0.5, 1]), (1, [1, 1, 1])])
def test_a_terminal_wins_over_a_timeout(learner, discount, values):
    last = [0, 0, 1]
    episode = {"obs": [0.0, 1, 2], "reward": last, "terminal": last, "timeout": last}
    logs = ac.read_logs(repeated(episode) | {"action": [0, 1] * 75})
    found = fitted(logs, learner, discount=discount).q_values([0.0, 1, 2])
    assert found[:, 0] == pytest.approx(values, abs=0.02)


@pytest.mark.parametrize(
    ("learner", "chance"),
    [
        (ac.CRR(temperature=1), 0.731),
        (ac.OneStep(temperature=1), 0.731),
        (ac.IQL(temperature=1), 0.731),
        (ac.Tabular(temperature=1), 0.731),
        (ac.CRR(filter="binary"), 1),
        (ac.CRR(filter="binary_max"), 1),
    ],
)
def test_filters_on_two_actions_that_pay_0_and_1(learner, chance):
    logs = {"obs": np.zeros(1000), "action": [0, 1] * 500, "reward": [0.0, 1.0] * 500}
    policy = fitted(ac.read_logs(logs, one_step=True), learner)
    assert policy.q_values([[0.0]])[0] == pytest.approx([0, 1], abs=0.01)
    assert policy.probabilities([[0.0]])[0, 1] == pytest.approx(chance, abs=0.015)


@each([ac.CRR(), ac.CQL(), ac.ClassifierAC(), ac.Tabular()])
def test_labels_with_gaps_and_negative_rewards(learner):
    logs = {"obs": np.zeros(300), "action": [0, 2, 3] * 100, "reward": [-3.0, -2, -1] * 100}
    policy = fitted(ac.read_logs(logs, one_step=True), learner)
    assert policy.actions == [0, 2, 3]
    assert policy.act([[0.0]]).tolist() == [3]
    assert set(policy.act(np.zeros((500, 1)), sample=True, seed=0)) <= {0, 2, 3}


@pytest.mark.parametrize("seed", range(3))
def test_noisy_rewards_do_not_flatten_the_critic(seed):
    frame = play(seed, 400, 12, states=6, actions=2)
    noise = np.random.default_rng(0).normal(size=len(frame))
    logs = read_played(frame.with_columns(pl.col("reward") + noise))
    values = fitted(logs, discount=0).q_values(pl.DataFrame({"state": range(6)}))
    assert np.abs(values - random_mdp(seed, 6, 2)[0].rewards).mean() < 0.1


@each([ac.CRR(), ac.OneStep(), ac.CQL(), ac.IQL(), ac.Tabular()])
def test_a_service_that_is_rarely_logged_is_still_done(learner):
    """The machine fails at age 110, and the logger services it at random, once in 100 steps."""
    rng, age, steps = np.random.default_rng(0), np.zeros(40), []
    for step in range(500):
        service = rng.random(40) < 0.01
        failure = ~service & (age >= 110)
        columns = {"age": age, "action": service, "reward": 1.0 - 5 * service - 100 * failure}
        steps.append(pl.DataFrame(columns).with_columns(episode=np.arange(40), step=step))
        age = np.where(service | failure, 0, age + 1)
    policy = fitted(
        ac.read_logs(pl.concat(steps), observe="age", time="step", ends="timeout"), learner
    )
    first_service = policy.act(np.arange(111.0)).argmax()
    assert first_service > 50


@each([*DISCRETE, ac.Tabular()])
def test_the_best_allowed_action_is_used_in_targets_and_acts(learner):
    """Action 1 pays 10 and action 0 pays 1, but only "free" states allow 1."""
    episodes = [
        [("start", 0, 0.0, [0, 1]), ("tied", 0, 1.0, [0])],
        [("free", 1, 10.0, [0, 1])],
        [("free", 0, 1.0, [0, 1])],
        [("tied", 1, 10.0, [0, 1])],
    ]
    rows = [(i, *row) for i, episode in enumerate(episodes * 50) for row in episode]
    frame = pl.DataFrame(rows, ["episode", "state", "action", "reward", "open"], orient="row")
    logs = ac.read_logs(frame, allowed="open", ends="terminal")
    policy = fitted(logs, learner, discount=0.9)
    assert policy.act({"state": ["tied", "tied"], "open": [[0], [0, 1]]}).tolist() == [0, 1]
    assert policy.q_values(frame[:1])[0, 0] == pytest.approx(0.9, abs=0.05)
    later = frame.filter(pl.col("episode") % 4 != 2).with_columns(pl.col("episode") + 999)
    judged = ac.evaluate(policy, ac.read_logs(later, allowed="open", ends="terminal"))
    assert judged.estimators["fqe"].value == pytest.approx((0.9 + 10 + 10) / 3)


def test_constant_huge_and_missing_values_leave_the_policy_right():
    frame = bandit().with_columns(constant=7.0, rare=pl.Series([1.0] * 3 + [0.0] * 1997))
    frame[7, "x"] = 1e14
    # Where x is missing, "up" is best, which a zero or a mean in its place would not show.
    gaps = bandit(500, 1).with_columns(x=None, reward=(pl.col("action") == "up").cast(float))
    frame = pl.concat([frame, gaps.with_columns(constant=7.0, rare=0.0)], how="vertical_relaxed")
    policy = fitted(one_step(frame, observe=["x", "constant", "rare"]))
    rows = [[x, 7, 0] for x in (-1, -0.3, 0.3, 1, np.nan, 1e14)]
    assert policy.act(rows).tolist()[:5] == ["down", "down", "up", "up", "up"]
    assert np.isfinite(policy.q_values(rows)).all()


def test_a_new_category_acts_on_the_other_columns():
    policy = fitted(one_step(bandit()))
    assert policy.act({"x": [-1.0, 1.0], "site": ["east", "east"]}).tolist() == ["down", "up"]


def test_a_continuous_action_of_two_parts_in_different_units():
    rng = np.random.default_rng(0)
    heat, flow = rng.uniform(1000, 2000, 3000), rng.uniform(0, 0.01, 3000)
    reward = -(((heat - 1300) / 1000) ** 2) - ((flow - 0.007) / 0.01) ** 2
    logs = {"obs": rng.normal(size=3000), "heat": heat, "flow": flow, "reward": reward}
    policy = fitted(ac.read_logs(logs, action=["heat", "flow"], one_step=True))
    assert policy.act([[0.0]])[0] == pytest.approx([1300, 0.007], rel=0.12)
