import numpy as np
import polars as pl
import pytest

from aftercast.logs import read_logs


def steps(count, **columns):
    return {
        "obs": np.arange(count),
        "action": np.arange(count) % 2,
        "reward": [1] * count,
    } | columns


def transitions(logs):
    values = logs.observations.numbers[:, 0]
    return [(values[i], values[j]) for i, j in enumerate(logs.following) if j >= 0]


def test_next_observations_complete_timeouts_and_never_cross_episodes():
    table = steps(5, obs=[0, 1, 2, 100, 101], next_obs=[1, 2, 3, 101, 102], timeout=[0, 0, 1, 0, 1])
    logs = read_logs(table)
    assert transitions(logs) == [(0, 1), (1, 2), (2, 3), (100, 101), (101, 102)]
    assert logs.following.tolist() == [1, 2, 5, 4, 6]
    assert logs.summary()["transitions"] == 5
    without = read_logs(table, ignore="next_obs")
    assert transitions(without) == [(0, 1), (1, 2), (100, 101)]
    assert without.summary()["transitions"] == 3


def test_a_next_observation_that_is_not_the_next_row_is_believed():
    logs = read_logs(steps(3, next_obs=[7, 2, None], terminal=[0, 0, 1]))
    assert transitions(logs) == [(0, 7), (1, 2)]
    assert logs.schema.observation.may_be_missing == (False,)
    assert any("In 1 rows the next observation" in concern for concern in logs.concerns())


def test_a_category_seen_only_in_a_next_observation_is_kept():
    table = steps(4, obs=["m", None, "m", "n"], next_obs=[None, "a", "n", "dead"])
    logs = read_logs(table | {"timeout": [0, 1, 0, 0]})
    decoded = logs.schema.observation.decode(logs.observations)["obs"]
    assert decoded.to_list() == ["m", None, "m", "n", "a"]
    assert logs.following.tolist() == [1, 4, 3, -1]


def test_next_columns_pair_by_name_before_order():
    table = steps(1, x=[1], y=[2], next_y=[20], next_x=[10], timeout=[1])
    logs = read_logs(table, observe=["x", "y"], next_observe="next_*")
    assert logs.observations.numbers.tolist() == [[1, 2], [10, 20]]


def test_terminal_wins_over_timeout():
    logs = read_logs(steps(3, terminal=[0, 0, 1], timeout=[0, 0, 1], next_obs=[1, 2, 3]))
    assert logs.terminal.tolist() == [False, False, True]
    assert logs.following.tolist() == [1, 2, -1]


@pytest.mark.parametrize(
    ("flags", "roles", "terminals"),
    [
        ({"terminal": [0, 1, 0, 0]}, {}, [1]),
        ({"timeout": [0, 1, 0, 0]}, {}, [3]),
        ({"terminal": [0] * 4, "timeout": [0, 1, 0, 0]}, {}, []),
        ({"terminal": [0, 1, 0, 0]}, {"ends": "terminal"}, [1, 3]),
        ({"terminal": [None, "Y", None, None]}, {}, [1]),
        ({}, {"ends": "terminal"}, [1, 3]),
        ({}, {"ends": "timeout"}, []),
    ],
)
def test_what_an_unflagged_last_row_is(flags, roles, terminals):
    logs = read_logs(steps(4, episode=[1, 1, 2, 2], **flags), **roles)
    assert np.flatnonzero(logs.terminal).tolist() == terminals


def test_a_bare_done_is_not_guessed(refusal):
    message = refusal(steps(2, episode=[1, 1], done=[0, 1]))
    for remedy in 'terminal="done" (--terminal done)', "--timeout done", "--ends terminal":
        assert remedy in message


def test_an_end_at_the_time_limit_is_a_timeout(refusal):
    table = steps(5, done=[0, 1, 0, 0, 1])
    logs = read_logs(table, terminal="done", time_limit=3)
    assert logs.terminal.tolist() == [False, True, False, False, False]
    assert logs.starts.tolist() == [0, 2, 5]
    assert "row 3 " in refusal(table, terminal="done", time_limit=2)


def test_mean_return_is_over_episodes_of_any_length():
    summary = read_logs(steps(6, episode=[0, 1, 1, 2, 2, 2]), ends="terminal").summary()
    assert (summary["episodes"], summary["terminals"], summary["mean_return"]) == (3, 3, 2)


def test_shuffled_rows_are_sorted_and_errors_keep_the_files_rows(table, assert_same, refusal):
    shuffled = table[[2, 5, 0, 4, 3, 1]].with_columns(note=pl.col("reward"))
    logs = read_logs(shuffled, time="step")
    assert_same(logs, read_logs(table, time="step"))
    assert logs.unused["note"].to_list() == table["reward"].to_list()
    shuffled[1, "reward"] = None
    assert "row 2 (index 1), column 'reward'" in refusal(shuffled, time="step")


def test_interleaved_episodes_keep_file_order(table, assert_same):
    assert_same(read_logs(table[[0, 3, 1, 4, 5, 2]]), read_logs(table))


def test_duplicate_times_name_both_rows(table, refusal):
    table[5, "step"] = 0
    message = refusal(table, time="step")
    assert "row 6 (index 5), column 'step'" in message
    assert "row 4 (index 3)" in message


def test_rows_after_a_terminal_are_refused_unless_the_id_is_a_group(refusal):
    table = steps(4, user=[1, 2, 1, 1], terminal=[1, 1, 0, 1])
    assert "--group user" in refusal(table, episode="user")
    logs = read_logs(table, group="user")
    assert logs.starts.tolist() == [0, 1, 3, 4]
    assert logs.group_keys[0] == logs.group_keys[1] != logs.group_keys[2]
    assert len(set(logs.episode_keys)) == 3


def test_ids_that_restart_in_each_group(refusal):
    table = steps(4, user=["u", "u", "v", "v"], visit=[1, 2, 1, 1])
    assert "--episode user visit" in refusal(table, episode="visit", group="user", ends="terminal")
    logs = read_logs(table, episode=["user", "visit"], group="user", ends="terminal")
    assert logs.starts.tolist() == [0, 1, 2, 4]


def test_one_long_run_is_cut_at_gaps():
    table = steps(7, t=[0, 1, 2, 5, 6, 100, 101])
    logs = read_logs(table, time="t")
    assert logs.one_run
    assert logs.starts.tolist() == [0, 5, 7]
    assert not logs.terminal.any()
    assert read_logs(table, time="t", max_gap=2).starts.tolist() == [0, 3, 5, 7]


def test_episodes_are_cut_at_gaps_only_when_asked():
    table = steps(5, episode=[1] * 5, t=[0, 1, 2, 100, 101])
    assert "--max-gap" in read_logs(table, time="t", ends="terminal").concerns()[-1]
    logs = read_logs(table, time="t", ends="terminal", max_gap=5)
    assert logs.starts.tolist() == [0, 3, 5]
    assert np.flatnonzero(logs.terminal).tolist() == [4]


def test_one_step_rows_may_share_a_time_and_an_id():
    logs = read_logs(steps(3, episode=[7, 7, 8], t=[1, 1, 0]), one_step=True, time="t")
    assert logs.terminal.all()
    assert logs.starts.tolist() == [0, 1, 2, 3]
    assert logs.group_keys[0] == logs.group_keys[1] != logs.group_keys[2]


def test_keys_do_not_depend_on_type_or_position():
    def keys(ids):
        return read_logs(steps(len(ids), episode=ids), ends="terminal").episode_keys.tolist()

    assert keys([0, 7]) == keys([0.0, 7.0]) == keys(["0", " 7.0"]) == keys([7, 0])[::-1]
    assert len(set(keys(["7", "007", "1.1", "1.10", "aB", "Ab"]))) == 6
    # SplitMix64's first output from the seed 0. Saved runs depend on these staying as they are.
    assert keys([0]) == [0xE220A8397B1DCDAF]
    assert keys(["a"]) == [0x3A2D7250B6712577]


@pytest.mark.parametrize(
    ("ids", "words"), [(["a", None], "id unknown"), ([1.0, 2.0**60], "too long an id")]
)
def test_bad_ids(ids, words, refusal):
    message = refusal(steps(2, episode=ids), ends="terminal")
    assert "row 2 (index 1), column 'episode'" in message
    assert words in message


@pytest.mark.parametrize("flags", [["no", "maybe"], [0, 2], [False, None]])
def test_unclear_flags(flags, refusal):
    assert "row 2 (index 1), column 'terminal'" in refusal(steps(2, terminal=flags))


APRIL_3, APRIL_13 = 1_775_174_400, 1_776_038_400


@pytest.mark.parametrize(
    "dates",
    [
        ("2026-04-03", "2026-04-13"),
        ("03/04/2026", "13/04/2026"),
        ("4/3/26", "4/13/26"),
        ("3 Apr 2026", "April 13th, 2026"),
        ("Fri, 03 Apr 2026 00:00:00 GMT", "Mon, 13 Apr 2026 00:00:00 GMT"),
        ("2026-04-03T05:30:00+05:30", "2026-04-12 20:00:00.000-0400"),
        ("2026/04/03 12:00 AM", "2026/04/13 00:00"),
        (20260403, 20260413),
    ],
)
def test_dates_in_usual_spellings(dates):
    logs = read_logs(steps(2, when=dates), time="when")
    assert logs.calendar
    assert logs.time.tolist() == [APRIL_3, APRIL_13]


def test_ambiguous_dates_need_the_option(refusal):
    table = steps(1, when=["03/04/2026"])
    assert "day_first=True (--day-first)" in refusal(table, time="when")
    assert read_logs(table, time="when", day_first=True).time[0] == APRIL_3
    assert read_logs(table, time="when", day_first=False).time[0] == APRIL_3 - 30 * 86400
    assert read_logs(steps(1, when=["03.04.2026"]), time="when").time[0] == APRIL_3


@pytest.mark.parametrize(
    "dates",
    [
        ("13/04/2026", "04/14/2026"),
        ("2026-04-03", "soon"),
        ("2026-04-03T10:00Z", "2026-04-03T11:00"),
    ],
)
def test_dates_that_disagree_are_refused(dates, refusal):
    assert "row 2 (index 1), column 'when'" in refusal(steps(2, when=dates), time="when")


def test_take_cuts_episodes_into_pieces_that_keep_what_came_next():
    logs = read_logs(
        steps(6, episode=[0] * 4 + [1] * 2, next_obs=[1, 2, 3, 9, 5, 8]), ends="timeout"
    )
    part = logs.take(np.array([1, 0, 1, 1, 1, 0], bool))
    assert part.starts.tolist() == [0, 1, 3, 4]
    assert transitions(part) == [(0, 1), (2, 3), (3, 9), (4, 5)]
    assert part.following.tolist() == [4, 2, 5, 6]
    assert part.episode_keys.tolist() == logs.episode_keys[[0, 0, 1]].tolist()
    assert part.schema is logs.schema


def test_take_of_everything_changes_nothing(assert_same):
    logs = read_logs(steps(4, next_obs=[1, 7, 3, 9], timeout=[0, 1, 0, 1]))
    assert_same(logs.take(np.ones(4, bool)), logs)
    assert len(logs.take(np.zeros(4, bool))) == 0
