"""Starts a Ray cluster of its own, trains on it, and prints what it found."""

import json
import os
import signal
import tempfile
from pathlib import Path

import pytest
import ray
from samples import doses, one_step

import aftercast as ac
from aftercast.training import cluster, loop, surroundings
from aftercast.training.journal import Journal
from aftercast.training.trainer import Trainer

logs, marker, found = one_step(doses(600)), Path("killed").absolute(), {"trained here": []}
entries_of, advance = cluster._entries_of, loop.advance


def die_once(job, *arguments):
    def die(record):
        if record["step"] == 30 and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    with surroundings.changed(report=die):
        return entries_of(job, *arguments)


def seeds(learner):
    hardware = ac.Hardware(ray=ray.get_runtime_context().gcs_address)
    runs = ac.fit_seeds(logs, learner, seeds=[0, 1], steps=60, evaluate=False, hardware=hardware)
    return [run.policy.act(doses(50)).tolist() for run in runs]


def candidates():
    learners = [ac.OneStep(hidden=(8,)), ac.CRR(hidden=(8,)), ac.OneStep(hidden=(8,), caution=3)]
    return [trained.curves for trained in Trainer(logs, 0.99, 0).train_all(learners, 40)]


found["candidates without Ray"] = candidates()
cluster._entries_of = die_once
loop.advance = lambda *a: found["trained here"].append(a[4]) or advance(*a)
with tempfile.TemporaryDirectory() as folder:
    ray.init(
        "local", num_cpus=1, include_dashboard=False, object_store_memory=10**8, _temp_dir=folder
    )
    try:
        found["seeds"], found["killed"] = seeds(ac.CRR(hidden=(8,))), marker.exists()
        with surroundings.changed(journal=Journal({}), on_ray=True):
            found["candidates"] = candidates()
        with pytest.raises(ac.DivergenceError) as diverged:
            seeds(ac.CRR(hidden=(8,), learning_rate=1e30))
        found["divergence"] = str(diverged.value)
    finally:
        ray.shutdown()
print(json.dumps(found))
