"""Trains one learner on some logs, with every unset default taken from the data."""

from typing import NamedTuple

import numpy as np

from aftercast.learners import bc, crr
from aftercast.learners.recipe import Plan
from aftercast.learners.settings import BC, CRR, Learner
from aftercast.logs import DiscreteActions, Logs
from aftercast.models.networks import Architecture, Networks, build
from aftercast.models.scaling import Scaling
from aftercast.training import runtime
from aftercast.training.loop import Curves, Schedule, train
from aftercast.training.returns import horizon
from aftercast.training.sampling import replay
from aftercast.training.units import measure


class Trained(NamedTuple):
    architecture: Architecture
    scaling: Scaling
    networks: Networks
    curves: Curves


def default_steps(logs: Logs, discount: float) -> int:
    """More passes for longer horizons, where values travel further; few for one-step logs,
    where more passes only fit the rewards' noise."""
    reach = horizon(logs, discount)
    passes = 6.5 * np.sqrt(reach)
    fewest = 500 * np.sqrt(reach)
    return int(round(np.clip(passes * len(logs.actions) / 256, min(fewest, 6000), 50_000), -2))


def plan(learner: Learner, logs: Logs, scaling: Scaling, discount: float) -> Plan:
    discrete = isinstance(logs.schema.action, DiscreteActions)
    if isinstance(learner, CRR):
        return crr.plan(learner, discrete, float(scaling.value_scale), horizon(logs, discount))
    assert isinstance(learner, BC)
    return bc.plan(learner)


def train_learner(logs: Logs, learner: Learner, steps: int, discount: float, seed: int) -> Trained:
    runtime.use_compilation_cache()
    scaling = measure(logs, discount)
    recipe, architecture, n_step = plan(learner, logs, scaling, discount)
    with runtime.progress_bar(f"Training {type(learner).__name__}", steps) as advance:
        networks, curves = train(
            recipe,
            build(architecture, logs.schema, scaling, seed),
            replay(logs, scaling, discount, n_step),
            Schedule(steps, learner.learning_rate, seed),
            learner.batch_size,
            advance,
        )
    if "value" in curves:
        curves["value"] = (logs.sign * scaling.logged_values(np.array(curves["value"]))).tolist()
    return Trained(architecture, scaling, networks, curves)
