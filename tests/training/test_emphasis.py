import numpy as np
import pytest

import aftercast as ac
from aftercast.learners.plans import plan
from aftercast.learners.recipe import Task
from aftercast.training import openings, surroundings
from aftercast.training.emphasis import Emphasis
from aftercast.training.journal import Journal
from aftercast.training.openings import episode_values, favor
from aftercast.training.trainer import Trainer, usual_steps
from aftercast.training.units import measure

EPISODES, LENGTH = 200, 110
HALF = np.arange(EPISODES) % 2


def episodes(seen, actions, levels, length=LENGTH, seed=0):
    """Each argument has an entry an episode, around which its rows scatter."""
    rng, rows = np.random.default_rng(seed), len(levels) * length

    def scattered(values, noise):
        values = np.repeat(np.reshape(values, (len(levels), -1)), length, 0)
        return values + noise * rng.normal(size=values.shape)

    return ac.read_logs(
        {
            "observation": scattered(seen, 0.1),
            "action": scattered(actions, 0.1),
            "reward": scattered(levels, 1)[:, 0],
            "next_observation": scattered(seen, 0.1),
            "timeout": np.arange(rows) % length == length - 1,
        }
    )


def noise(*shape, seed=1):
    return np.random.default_rng(seed).normal(size=(EPISODES, *shape))


def task_of(logs, discount=0.99):
    return Task(logs.schema, measure(logs, discount), discount, 1 / (1.0001 - discount), 0, True)


def test_an_episodes_value_does_not_depend_on_how_long_it_was_recorded():
    logs = ac.read_logs(
        {
            "episode": [0] * 12 + [1] * 21 + [2] * 10,
            "observation": np.arange(43.0),
            "action": np.linspace(0, 1, 43),
            "reward": np.full(43, 2.0),
            "terminal": np.arange(43) == 42,
        }
    )
    # The last ends with a chance of 0.1 a step: 2 / (1 − 0.9 × 0.9).
    assert episode_values(logs, 0.9) == pytest.approx([20, 20, 2 / 0.19])


@pytest.mark.parametrize("situations_matter", [0, 0.7])
def test_the_better_of_two_controllers_is_favoured(situations_matter):
    seen = noise(3)
    logs = episodes(seen, HALF + 0.2 * seen[:, 1], HALF + situations_matter * seen[:, 0])
    weights, explained = favor(logs, 0.99)
    assert weights[HALF == 1].mean() > 0.85
    assert weights[HALF == 0].mean() < 0.1
    assert explained == pytest.approx(0.25 / (0.25 + situations_matter**2), abs=0.2)


@pytest.mark.parametrize("seed", range(10))
def test_luck_is_not_favoured(seed):
    logs = episodes(noise(3, seed=seed), noise(2, seed=seed + 20), 5 * HALF, seed=seed)
    assert (favor(logs, 0.99).weights == 1).all()


@pytest.mark.parametrize("distractions", [1, 20, 80])
@pytest.mark.parametrize("shape", [np.sign, np.abs, lambda x: x])
def test_easy_situations_are_not_favoured(distractions, shape):
    seen = noise(1 + distractions)
    logs = episodes(seen, shape(seen[:, 0]), 3 * shape(seen[:, 0]))
    weights, easy = favor(logs, 0.99).weights, shape(seen[:, 0]) > np.mean(shape(seen[:, 0]))
    assert weights[~easy].mean() > 0.7 * weights[easy].mean()


@pytest.mark.parametrize("length", [1, 3, 50])
def test_short_recordings_do_not_favour_what_pays_at_once(length):
    logs = episodes(noise(3), HALF, 9 * HALF, length)
    assert (favor(logs, 0.99).weights == 1).all()


def test_many_episodes_are_judged_in_parts(monkeypatch):
    monkeypatch.setattr(openings, "MOST_AT_ONCE", 60)
    weights, _ = favor(episodes(noise(2), HALF, HALF), 0.99)
    assert weights[HALF == 1].mean() > 0.85
    assert weights[HALF == 0].mean() < 0.15


def test_a_first_action_that_matters_keeps_its_tilt():
    _, boldness = Emphasis.TEMPERED.of_rows(episodes(noise(3), HALF, HALF), 0.99)
    assert boldness[0] > 0.5
    assert boldness[1:LENGTH].max() < 0.05


def test_a_limit_on_change_is_met_by_retreating_to_everyones_practice():
    logs = episodes(noise(2), 2.0 * HALF - 1, HALF)
    learner = ac.Auto(max_change=0.3, hidden=(8,), learning_rate=0.05)
    chosen = ac.fit(logs, learner, steps=100, evaluate=False).selection.chosen
    assert (chosen.learner.improve, chosen.learner.selective) == ("kl", False)


def test_checkpoints_of_different_emphases_have_different_names():
    logs, names = episodes(noise(2), noise(seed=2), noise(seed=3), 300), []
    for selective in True, False:
        with surroundings.changed(journal=Journal(shelf := {})):
            Trainer(logs, 0.99, 0).train(ac.CRR(hidden=(8,), selective=selective), 2)
        names += shelf
    assert len(set(names)) == 2


def test_a_rare_situation_that_only_the_worse_controller_met_is_still_learned():
    rare = np.isin(np.arange(EPISODES), [0, 2, 4])
    weights, _ = favor(episodes(np.column_stack([noise(20), 5 * rare]), HALF, HALF), 0.99)
    assert (weights[rare] == 1).all()
    assert weights[HALF == 0].mean() < 0.15


def test_only_learners_that_improve_are_selective_and_a_set_temperature_is_kept():
    logs = episodes(noise(3), HALF, HALF)
    task = task_of(logs)
    assert Emphasis.of(ac.CRR(), task) is Emphasis.TEMPERED
    for learner in ac.CRR(temperature=1), ac.ReBRAC(penalty=1):
        assert Emphasis.of(learner, task) is Emphasis.SELECTIVE
    for learner in ac.BC(), ac.OneStep(improve="none"), ac.IQL(selective=False), ac.CRR.published():
        assert Emphasis.of(learner, task) is Emphasis.STARTS
    assert Emphasis.of(ac.CRR(), task_of(logs, discount=0.9)) is Emphasis.EVEN


def test_crr_is_bold_over_a_long_horizon_only_where_risky_rows_are_held_back():
    def softness(learner, task):
        return [phase.recipe.softness for phase in plan(learner, task).phases]

    task = task_of(episodes(noise(3), HALF, HALF))
    assert softness(ac.CRR(critic_weighted=True), task) == [0.6, 1.25]
    assert softness(ac.CRR(selective=False), task) == [1.25]
    assert softness(ac.CRR.published(), task) == [1.25, 1.25]
    for other in task._replace(episodic=False), task._replace(discount=1):
        assert softness(ac.CRR(), other) == [1.25]
    assert softness(ac.CRR(), task._replace(horizon=np.e**2)) == pytest.approx([0.825])


def test_crr_is_a_committee_by_default_only_with_the_small_policy_of_a_long_continuous_task():
    task = task_of(episodes(noise(3), HALF, HALF))
    assert plan(ac.CRR(), task).members == 3
    for options in (
        {"members": 1},
        {"hidden": (8,)},
        {"encoder": print},
        {"selective": False},
        {"critic_weighted": True},
    ):
        assert plan(ac.CRR(**options), task).members == 1
    assert plan(ac.CRR(), task._replace(horizon=10)).members == 1


def test_the_deeper_policy_gets_more_passes_over_small_logs_and_no_more_over_large_ones():
    assert [usual_steps(rows, 100, True) for rows in (1000, 25_600, 100_000, 180_000)] == [
        5000,
        19_500,
        40_000,
        45_700,
    ]
    trainer = Trainer(episodes(noise(3), HALF, HALF), 0.99, 0)
    deep, wide = (trainer.steps_of(ac.BC(hidden=hidden))[0] for hidden in (None, (128, 128)))
    assert deep / wide == pytest.approx(3, abs=0.03)


@pytest.mark.parametrize(("length", "least", "most"), [(20, 0.95, 1), (600, 0, 0.01)])
def test_first_steps_keep_their_tilt_unless_they_are_few_of_the_rows(length, least, most):
    logs = episodes(noise(3), noise(seed=2), noise(seed=3), length)
    draws, boldness = Emphasis.TEMPERED.of_rows(logs, 0.99)
    assert least <= boldness[0] <= most
    assert boldness[length - 1] > 0.95
    assert draws[0] / draws[length - 1] == pytest.approx(4 / (1 + 3 * 0.9801 ** (length - 1)))


def test_a_selective_policy_follows_the_better_controller_and_a_clone_follows_both():
    # The critic would find it too, so caution keeps it out.
    logs, rows = episodes(noise(2), 2.0 * HALF - 1, HALF), noise(2)
    blind = {"caution": 1e4, "components": 1}
    for learner, expected in (
        (ac.CRR(**blind), 1),
        (ac.CRR(**blind, selective=False), 0),
        (ac.BC(), 0),
    ):
        actions = ac.fit(logs, learner, steps=100, evaluate=False).policy.act(rows)
        assert actions.mean() == pytest.approx(expected, abs=0.2)
