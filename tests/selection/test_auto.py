import json

import numpy as np
import polars as pl
import pytest
from samples import bandit, one_step, play, random_mdp, read_played

import aftercast as ac
from aftercast import tabular
from aftercast.evaluation.result import Interval
from aftercast.selection import choosing
from aftercast.training import trainer

BOLD, CAUTIOUS = ac.OneStep(), ac.BC()


def habitual(rows=4000, seed=0):
    """The logger says "down" four times in five, though "up" is better wherever x > 0."""
    frame = bandit(rows * 2, seed)
    kept = (frame["action"] == "down").to_numpy() | (np.arange(rows * 2) % 4 == 0)
    return frame.filter(kept)


def test_the_default_is_auto_and_it_counts_where_observations_recur(tmp_path):
    mdp, _, _ = random_mdp(0)
    frame = play(0, 1000, 15).with_columns(pl.col("state", "next_state") * 0.37)
    run = ac.fit(read_played(frame, categorical=()), discount=0.8, out=tmp_path)
    assert isinstance(run.learner, ac.Auto)
    assert isinstance(run.selection.chosen.learner, ac.Tabular)
    assert {"CRR", "OneStep", "the usual action"} < {c.name for c in run.selection.candidates}
    chosen = np.eye(3)[ac.load_policy(tmp_path).act(np.arange(4) * 0.37)]
    truth = tabular.value(mdp, chosen)
    assert truth > 0.99 * tabular.value(mdp, tabular.q_learning(mdp).policy)
    assert run.evaluation.policy.low < truth < run.evaluation.policy.high

    stored = json.loads((tmp_path / "training.json").read_text())["selection"]
    assert stored["chosen"] == run.selection.chosen.name
    page = (tmp_path / "report.html").read_text()
    assert "How this policy was chosen" in page
    assert page.count('class="whisker') == len(run.selection.candidates)


def test_a_clear_winner_displaces_the_first_candidate():
    run = ac.fit(one_step(habitual()), ac.Auto(candidates=[CAUTIOUS, BOLD]), evaluate=False)
    assert run.selection.chosen.learner == BOLD
    assert "clearly better than BC" in run.selection.reason
    cautious, bold, _ = run.selection.candidates
    assert cautious.changed < 0.02
    assert bold.changed == pytest.approx(0.5, abs=0.08)


@pytest.mark.parametrize("seed", range(4))
def test_luck_does_not(seed):
    """No action matters, so some candidate's estimate is higher only by chance."""
    frame = bandit(3000, seed).with_columns(reward=np.random.default_rng(9).normal(size=3000))
    field = [ac.OneStep(caution=caution) for caution in (1, 0.1, 3)]
    run = ac.fit(one_step(frame), ac.Auto(candidates=field), evaluate=False, seed=seed)
    assert run.selection.chosen.learner == field[0]
    assert "No other candidate was clearly better" in run.selection.reason


def test_the_verdicts_episodes_neither_train_nor_choose(monkeypatch):
    seen, evidence, begin = (
        {"trained": [], "chose": []},
        choosing.Evidence,
        trainer.Trainer.__init__,
    )

    def note(role, logs):
        seen[role].append({*logs.episode_keys.tolist()})

    def choosing_on(logs, *rest):
        return note("chose", logs) or evidence(logs, *rest)

    def training_on(self, logs, *rest, **more):
        return note("trained", logs) or begin(self, logs, *rest, **more)

    monkeypatch.setattr(choosing, "Evidence", choosing_on)
    monkeypatch.setattr(trainer.Trainer, "__init__", training_on)
    run = ac.fit(one_step(habitual()), ac.Auto(candidates=[CAUTIOUS, BOLD]))
    (trial, final), (chose,) = seen["trained"], seen["chose"]
    judged = {*run.evaluation.decisions.logs.episode_keys.tolist()}
    assert not trial & chose
    assert final == trial | chose
    assert not judged & final
    assert min(map(len, (trial, chose, judged))) > 500


def test_candidates_share_their_groundwork(monkeypatch):
    trained, train = [], trainer.train_together
    monkeypatch.setattr(trainer, "train_together", lambda *a: trained.append(a[0]) or train(*a))
    field = [ac.OneStep(caution=caution) for caution in (0.3, 1, 3)]
    trainer.Trainer(one_step(bandit()), 0.99, 0).train_all([*field, ac.OneStep(improve="none")])
    assert sum(bool(recipe.objectives()) for recipe in trained) == 1


@pytest.mark.parametrize("limit", [0, 0.3])
def test_max_change_limits_the_decisions_that_differ(limit):
    frame = habitual()
    gain = (frame["action"] == "up") * frame["x"]
    frame = frame.with_columns(reward=gain + np.random.default_rng(0).normal(0, 0.3, len(frame)))
    run = ac.fit(one_step(frame), ac.Auto(max_change=limit), evaluate=False)
    fresh = bandit(2000, 7)
    changed = run.policy.act(fresh) == "up"
    assert limit / 3 <= changed.mean() <= limit * 1.15
    assert (fresh["x"].filter(changed) > 0).all()
    assert "ruled out" in run.selection.reason


def test_too_few_episodes_give_the_dependable_choice_without_a_contest():
    run = ac.fit(one_step(bandit(30)), steps=20)
    assert run.selection.candidates == (run.selection.chosen,)
    assert (run.selection.chosen.name, run.selection.chosen.gain) == ("CRR", Interval())
    assert "too few episodes" in run.selection.reason


def test_shrinkage_keeps_a_lucky_rare_action_from_winning():
    rng = np.random.default_rng(0)
    reward = np.r_[rng.normal(0, 1, 500), rng.normal(0.5, 1, 500), 2.0, 2.0]
    table = {"obs": np.zeros(1002), "action": np.repeat([0, 1, 2], [500, 500, 2]), "reward": reward}

    def choice(**settings):
        learner = ac.Tabular(temperature=0.05, **settings)
        return ac.fit(ac.read_logs(table, one_step=True), learner, evaluate=False).policy.act([0])

    assert (choice(), choice(shrinkage=1e-3)) == (1, 2)


def test_tabular_refuses_observations_that_never_recur():
    with pytest.raises(ac.InputError, match="Tabular needs"):
        ac.fit(one_step(bandit()), ac.Tabular())


def test_long_continuous_control_gets_crr_without_a_contest():
    rng = np.random.default_rng(0)
    table = {"obs": rng.random(2000), "action": rng.random((2000, 3)), "reward": rng.random(2000)}
    logs = ac.read_logs(table | {"timeout": np.arange(2000) % 10 == 9})
    selection, _ = choosing.choose(ac.Auto(), logs, None, 0.99, 0)
    assert [candidate.learner for candidate in selection.candidates] == [ac.CRR()]
    assert "so long a horizon" in selection.reason
