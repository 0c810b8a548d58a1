"""Nothing that trained a policy may judge it."""

import numpy as np
import polars as pl
import pytest
from samples import bandit, doses, one_step, play, read_played

import aftercast as ac
from aftercast.evaluation.fingerprints import fingerprints, trained_rows
from aftercast.evaluation.holdout import split


def test_held_out_rows_reach_neither_the_networks_nor_their_scalers():
    frame = bandit(400).with_row_index("row")
    held = split(one_step(frame), 0.99, None)[1].unused["row"].implode()
    changed = frame.with_columns(
        pl.when(pl.col("row").is_in(held)).then(pl.col(name) * 50 + 9).otherwise(name).alias(name)
        for name in ("x", "reward")
    )
    first, second = (ac.fit(one_step(f), ac.CRR(), steps=30).policy for f in (frame, changed))
    assert np.array_equal(first.q_values(frame), second.q_values(frame))
    other_seed = ac.fit(one_step(frame), ac.CRR(), steps=30, seed=7).policy
    assert np.array_equal(other_seed.fingerprints, first.fingerprints)


def test_groups_stay_whole():
    logs = one_step(bandit(900).with_columns(customer=np.arange(900) % 60), group="customer")
    training, held = split(logs, 0.99, 0.25)
    assert len(set(held.group_keys)) == 15
    assert not set(training.group_keys) & set(held.group_keys)


def test_the_latest_dates_are_held_out():
    dates = np.datetime64("2026-01-01") + np.random.default_rng(0).permutation(300)
    training, held = split(one_step(bandit(300).with_columns(date=dates), time="date"), 0.99, None)
    assert training.time.max() < held.time.min()


def test_one_long_run_is_held_out_in_blocks_from_all_over():
    logs = read_played(play(0, 1, 4000).drop("episode"))
    training, held = split(logs, 0.9, None)
    assert np.diff(held.starts).min() >= 19
    assert np.histogram(held.time, 4, (0, 4000))[0] == pytest.approx([400] * 4, abs=40)
    assert trained_rows(logs, fingerprints([training])).sum() == len(training)


def short_episodes(count):
    return play(0, count, 2, states=2, actions=2)


def test_fresh_episodes_that_coincide_by_chance_all_count():
    training, held = split(read_played(short_episodes(500)), 0.99, None)
    trained, fresh = fingerprints([training]), read_played(short_episodes(501))
    assert {*map(tuple, trained)} & {*map(tuple, fingerprints([fresh]))}
    assert not trained_rows(fresh, trained).any()
    seen = trained_rows(read_played(short_episodes(500)), trained)
    assert (~seen).sum() == len(held)


@pytest.mark.parametrize(
    "export",
    [
        lambda frame: frame.sample(fraction=1, shuffle=True, seed=0),
        lambda frame: frame.with_columns(pl.col("reward") + 1),
        lambda frame: pl.concat([frame, frame.with_columns(pl.col("step") + 2)]),
        lambda frame: frame.filter(pl.col("step") > 0),
    ],
    ids=["shuffled", "another reward", "grown since", "rolling window"],
)
def test_training_episodes_are_recognised_in_a_later_export(export):
    frame = short_episodes(500)
    training, _ = split(read_played(frame), 0.99, None)
    later = read_played(export(frame))
    seen = trained_rows(later, fingerprints([training]))[later.starts[:-1]]
    assert set(later.episode_keys[seen]) == set(training.episode_keys)


def test_rows_without_ids_are_recognised_in_any_order():
    old = bandit(500)
    mixed = pl.concat([old, bandit(300, 1)]).sample(fraction=1, shuffle=True, seed=0)
    seen = trained_rows(one_step(mixed), fingerprints([one_step(old)]))
    assert np.array_equal(seen, mixed["x"].is_in(old["x"].implode()).to_numpy())


def test_an_export_that_rounds_numbers_is_recognised():
    old = doses(500)
    rounded = old.with_columns(pl.col("x", "action", "reward").round(5))
    assert trained_rows(one_step(rounded), fingerprints([one_step(old)])).all()


def test_a_sorted_file_of_few_distinct_rows_keeps_only_its_held_out_part():
    frame = bandit(3000).with_columns(pl.col("x").round().clip(-2, 2), pl.col("reward") > 0.5)
    training, held = split(one_step(frame), 0.99, None)
    again = one_step(frame.sort("x", "reward"))
    left = again.take(~trained_rows(again, fingerprints([training], held)))
    assert left.summary() == held.summary()


def test_the_same_customers_next_month_are_fresh_evidence():
    def month(seed):
        rng = np.random.default_rng(seed)
        frame = bandit(2000).with_columns(action=rng.random(2000) < 0.2, episode=np.arange(2000))
        return one_step(frame.with_columns(reward=rng.random(2000) < 0.1))

    assert not trained_rows(month(2), fingerprints([month(1)])).any()


def test_groups_that_span_the_calendar_are_not_split_by_who_joined_last():
    customer, visit = np.divmod(np.arange(600), 3)
    dates = np.datetime64("2026-01-01") + customer + 200 * visit
    frame = bandit(600).with_columns(customer=customer, date=dates)
    _, held = split(one_step(frame, time="date", group="customer"), 0.99, None)
    assert np.ptp(held.time) > 550 * 86_400


def test_a_policy_cannot_be_judged_on_its_own_training_logs():
    logs = one_step(bandit(300).with_columns(pl.col("x").sign()))
    found = ac.evaluate(ac.fit(logs, ac.CRR(), steps=20, evaluate=False).policy.act, logs)
    assert (found.verdict, found.excluded, found.gain.value) == ("cannot tell", 300, None)


def test_the_stored_recipe_never_changes():
    logs = {"episode": ["a", "a"], "obs": [0.5, -0.0], "action": [0, 1], "reward": [1.0, 2.0]}
    assert fingerprints([ac.read_logs(logs, ends="terminal")]).tolist() == [
        [
            4192132519135618423,
            3132576484529424025,
            15087474424332115544,
            10365610263502666948,
            16617967939738305172,
            1,
        ]
    ]
