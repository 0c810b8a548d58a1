import sys
from pathlib import Path

import numpy as np
import pytest
from samples import bandit, one_step, play, read_played

import aftercast as ac
from aftercast.training import loop, returns, runtime
from aftercast.training.trainer import Trainer

# Two timed-out episodes, and one that ends.
EPISODES = {
    "episode": [0, 0, 0, 1, 1, 2, 2],
    "obs": [0.0, 1, 2, 100, 101, 200, 201],
    "action": [0, 1, 0, 1, 0, 1, 0],
    "reward": [1.0, 2, 4, 8, 16, 32, 64],
    "terminal": [0, 0, 0, 0, 0, 0, 1],
}


def test_n_step_sums_stop_at_each_episodes_last_logged_observation():
    logs = ac.read_logs(EPISODES | {"next_obs": [1.0, 2, 3, 101, 102, 201, 202]})
    paths = returns.n_steps(logs, 0.5, 2)
    assert paths.reward.tolist() == [2, 4, 4, 16, 16, 64, 64]
    assert paths.discount.tolist() == [0.25, 0.25, 0.5, 0.25, 0.5, 0, 0]
    assert logs.observations.numbers[paths.arrival[:5], 0].tolist() == [2, 3, 3, 102, 102]


def test_without_next_observations_a_timeouts_last_row_is_only_an_arrival():
    logs = ac.read_logs(EPISODES)
    usable, paths = returns.is_transition(logs), returns.to_the_end(logs, 0.5)
    assert usable.tolist() == [True, True, False, True, False, True, True]
    assert paths.reward[[0, 1, 3]].tolist() == [2, 2, 8]
    # Of the two survivors at the second step one was lost, so the terminal there counts half.
    assert returns.row_weights(logs).tolist() == [1, 1, 0, 1, 0, 1, 0.5]
    assert paths.arrival[[0, 1, 3]].tolist() == [2, 2, 4]


def test_chunking_changes_nothing(monkeypatch):
    def values():
        return ac.fit(one_step(bandit()), ac.CRR(), steps=60, evaluate=False).policy.q_values(
            bandit(9)
        )

    whole = values()
    monkeypatch.setattr(loop, "LONGEST_CHUNK", 7)
    assert np.array_equal(values(), whole)


def test_a_diverging_run_says_why_and_saves_nothing(tmp_path):
    with pytest.raises(ac.DivergenceError, match="learning_rate"):
        ac.fit(one_step(bandit()), ac.CRR(learning_rate=1e30), out=tmp_path / "run")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"discount": 1.5}, "discount must be from 0 to 1"),
        ({"discount": 1}, r"timeout.*discount=0\.99"),
        ({"steps": 0}, "steps"),
        ({"seed": -1}, "seed"),
        ({"holdout": 1}, "holdout"),
        ({"learner": "crr"}, r"CRR\(\)"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ac.InputError, match=message):
        ac.fit(read_played(play(0, 20, 3)), **options)


def test_only_cloning_does_without_rewards():
    logs = one_step(bandit().rename({"reward": "spend"}))
    with pytest.raises(ac.InputError, match=r"--reward.*'spend'"):
        ac.fit(logs, ac.CRR())
    run = ac.fit(logs, ac.BC(), evaluate=False)
    assert run.policy.actions == ["down", "up"]
    with pytest.raises(ac.InputError, match="without a critic"):
        run.policy.q_values(bandit(1))


@pytest.mark.parametrize("length", [200, 1000, 20_000])
def test_long_episodes_starts_are_drawn_more_often_and_no_row_is_dropped(length):
    steps = np.arange(40_000) % length
    table = {
        "obs": steps,
        "action": steps % 2,
        "reward": 1.0 * steps,
        "terminal": steps == length - 1,
    }
    replay = Trainer(ac.read_logs(table), 0.99, 0)._course(ac.CRR(), 1).data(1).first
    drawn = np.bincount(np.asarray(replay.rows)[: int(replay.count)], minlength=len(steps))
    assert drawn.min() > 0
    assert drawn[steps == 0].mean() / drawn[steps > 190].mean() == pytest.approx(4, rel=0.1)


@pytest.mark.skipif(sys.platform != "linux", reason="the limit on mappings is Linux's")
def test_compiled_programs_are_dropped_before_they_exhaust_the_mappings(monkeypatch):
    def mappings():
        return Path("/proc/self/maps").read_text().count("\n")

    ac.fit(one_step(bandit()), ac.CRR(), steps=20, evaluate=False)
    before = mappings()
    monkeypatch.setattr(runtime, "MOST_MAPPED", 0)
    runtime.make_room_for_programs()
    assert mappings() < before - 100
