"""d3rlpy's side of the comparisons, run by the Python of an environment that has it.

Each line of standard input is a JSON request, answered by a line of standard output.
"""

import json
import sys
import time
from contextlib import redirect_stdout
from functools import cache
from types import SimpleNamespace
from typing import Any

import d3rlpy
import h5py
import numpy as np
import torch


def device(gpu: bool) -> str:
    return "cuda:0" if gpu and torch.cuda.is_available() else "cpu:0"


TRAINED = []  # by the last "fit", to answer "act"
DEFAULTS = {
    name: getattr(d3rlpy.algos, f"{name}Config") for name in ("BC", "CRR", "IQL", "ReBRAC", "CQL")
}


@cache
def dataset(path: str) -> Any:
    with np.load(path) if path.endswith(".npz") else h5py.File(path) as arrays:
        seen, actions, rewards, terminals, timeouts = (
            arrays[name][:]
            for name in ("observations", "actions", "rewards", "terminals", "timeouts")
        )
    return d3rlpy.dataset.MDPDataset(seen, actions, rewards, terminals, timeouts & ~terminals)


def abilities() -> list[str]:
    return [*TASKS, *DEFAULTS]


def read(path: str) -> int:
    return dataset(path).transition_count


def fit(path: str, learner: str, steps: int | None = None, until: float | None = None) -> int:
    """With scaled observations and batches of 256; for some steps, or until a Unix time."""
    scaler = d3rlpy.preprocessing.StandardObservationScaler()
    algorithm = DEFAULTS[learner](batch_size=256, observation_scaler=scaler).create()
    scaler.fit_with_transition_picker(dataset(path).episodes, dataset(path).transition_picker)
    algorithm.build_with_dataset(dataset(path))
    while algorithm.grad_step < steps if steps else time.time() < until:
        update(algorithm, path)
    TRAINED[:] = [algorithm]
    return algorithm.grad_step


def act(observations: list[list[float]]) -> list[list[float]]:
    return TRAINED[0].predict(np.array(observations, np.float32)).tolist()


def update(algorithm: Any, path: str) -> None:
    """One step of d3rlpy's `fit`, less its logging."""
    algorithm.update(dataset(path).sample_transition_batch(algorithm.batch_size))


def update_rate(path: str, learner: str, seconds: float, gpu: bool) -> float | None:
    """With the better of one and two threads."""
    network, algos = d3rlpy.models.VectorEncoderFactory([256, 256]), d3rlpy.algos
    single = {"encoder_factory": network, "batch_size": 256}
    twins = {"actor_encoder_factory": network, "critic_encoder_factory": network}
    twins |= {"batch_size": 256, "n_critics": 2}
    pixels = {"encoder_factory": d3rlpy.models.PixelEncoderFactory(feature_size=64)}
    pixels |= {
        "batch_size": 32,
        "observation_scaler": d3rlpy.preprocessing.PixelObservationScaler(),
    }
    config = {
        "BC": algos.BCConfig(**single, policy_type="stochastic"),
        "CRR": algos.CRRConfig(**twins, n_action_samples=4),
        "IQL": algos.IQLConfig(**twins, value_encoder_factory=network),
        "ReBRAC": algos.ReBRACConfig(**twins),
        # Its penalty and temperature are fixed, as ours are.
        "CQL": algos.CQLConfig(**twins, alpha_learning_rate=0, temp_learning_rate=0),
        "Discrete CQL": algos.DiscreteCQLConfig(**single),
        "Discrete BC, pixels": algos.DiscreteBCConfig(**pixels),
        "Discrete CQL, pixels": algos.DiscreteCQLConfig(**pixels),
    }.get(learner)
    if config is None:
        return None
    algorithm, rates = config.create(device(gpu)), []
    algorithm.build_with_dataset(dataset(path))
    for threads in (1, 2):
        torch.set_num_threads(threads)
        for _ in range(3):
            update(algorithm, path)
        began, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - began) < seconds:
            update(algorithm, path)
            count += 1
        rates.append(count / elapsed)
    return max(rates)


def fitted_q(path: str, discount: float, checkpoints: list[int]) -> list[dict[str, float]]:
    """FQE with its defaults, of the policy whose action at each logged row is in the file."""
    torch.set_num_threads(1)  # at FQE's small batches, more threads do not pay
    with np.load(path) as arrays:
        observations, chosen, first = arrays["observations"], arrays["chosen"], arrays["first"]
    row_of = {row.tobytes(): index for index, row in enumerate(observations)}

    def act(batch: torch.Tensor) -> torch.Tensor:
        # What follows a terminal row is not logged, and any action will do there.
        return torch.as_tensor(chosen[[row_of.get(row.tobytes(), 0) for row in batch.numpy()]])

    d3rlpy.seed(0)
    policy = SimpleNamespace(impl=SimpleNamespace(predict_best_action=act))
    kind = d3rlpy.ope.DiscreteFQE if chosen.ndim == 1 else d3rlpy.ope.FQE
    evaluator = kind(policy, d3rlpy.ope.FQEConfig(gamma=discount))
    evaluator.build_with_dataset(dataset(path))
    began, results = time.perf_counter(), []
    for steps in checkpoints:
        while evaluator.grad_step < steps:
            update(evaluator, path)
        value = float(evaluator.predict_value(observations[first], chosen[first]).mean())
        results.append({"steps": steps, "value": value, "seconds": time.perf_counter() - began})
    return results


TASKS = {task.__name__: task for task in (abilities, read, fit, act, update_rate, fitted_q)}

if __name__ == "__main__":
    for line in sys.stdin:
        request = json.loads(line)
        task = TASKS[request.pop("task")]
        with redirect_stdout(None):  # d3rlpy logs there
            answer = task(**request)
        print("answer", json.dumps(answer), flush=True)
