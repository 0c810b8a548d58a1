"""A classifier's odds cannot be negative, so its rewards are shifted, where that is harmless."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aftercast.errors import InputError
from aftercast.learners.settings import ClassifierAC
from aftercast.logs import Logs, option
from aftercast.models.scaling import Scaling
from aftercast.training.units import logged_returns

# Odds beyond this many times the largest value are an actor's exploit, and are not backed up.
MOST_RATIO = 100.0


class Prepared(NamedTuple):
    logs: Logs
    scaling: Scaling
    values_hold: bool  # whether the critic's values can be turned back into the logs' units


def prepared(logs: Logs, scaling: Scaling, discount: float, learner: ClassifierAC) -> Prepared:
    if not learner.needs_rewards:
        return Prepared(replace(logs, rewards=None, sign=1), _units(scaling, 0, 1, 1e4), True)
    assert logs.rewards is not None
    rewards, ongoing = logs.rewards, logs.rewards[~logs.terminal].min(initial=0)
    per_step = discount == 1 and ongoing < 0
    highest = float(scaling.logged_values(scaling.value_bounds)[1])
    if per_step:
        if np.ptp(np.diff(logs.starts)):
            raise InputError(
                f"{logs.source}: a classifier cannot learn rewards below 0, and raising each by "
                f"{-ongoing:g} would favour longer episodes. Use {option('discount', 0.99)}, or "
                "another learner."
            )
        # Episodes of one length all gain the same, but a value's share depends on its step.
        highest -= ongoing * logs.starts[1]
        logs, ongoing = replace(logs, rewards=(rewards := rewards - ongoing)), np.float64(0)
    # Every value rises by the same amount, as if an ended episode went on paying the shift.
    zero = min(ongoing and ongoing / (1 - discount), rewards[logs.terminal].min(initial=0))
    typical = float(logged_returns(logs, discount).mean() - zero) or 1.0
    most = (highest - zero) / typical
    most *= MOST_RATIO if learner.shares[0] else 1
    return Prepared(logs, _units(scaling, zero, typical, most), not per_step)


def _units(scaling: Scaling, zero: float, one: float, most: float) -> Scaling:
    bounds = np.array([0.0, most])
    center, scale = np.array(zero, float), np.array(one, float)
    return replace(scaling, value_center=center, value_scale=scale, value_bounds=bounds)
