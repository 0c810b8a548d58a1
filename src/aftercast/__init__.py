"""Offline reinforcement learning: a better policy from logs, and an honest verdict on it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from aftercast.errors import DivergenceError as DivergenceError
    from aftercast.errors import InputError as InputError
    from aftercast.evaluation.judging import evaluate as evaluate
    from aftercast.evaluation.result import Evaluation as Evaluation
    from aftercast.fitting import fit as fit
    from aftercast.fitting import fit_seeds as fit_seeds
    from aftercast.fitting.hardware import Hardware as Hardware
    from aftercast.fitting.runs import Run as Run
    from aftercast.learners.settings import BC as BC
    from aftercast.learners.settings import CQL as CQL
    from aftercast.learners.settings import CRR as CRR
    from aftercast.learners.settings import IQL as IQL
    from aftercast.learners.settings import RCE as RCE
    from aftercast.learners.settings import Auto as Auto
    from aftercast.learners.settings import ClassifierAC as ClassifierAC
    from aftercast.learners.settings import CLearning as CLearning
    from aftercast.learners.settings import OneStep as OneStep
    from aftercast.learners.settings import ReBRAC as ReBRAC
    from aftercast.learners.settings import Tabular as Tabular
    from aftercast.logs import Logs as Logs
    from aftercast.logs import read_logs as read_logs
    from aftercast.policy.acting import Policy as Policy
    from aftercast.policy.storage import load_policy as load_policy
    from aftercast.stores import Store as Store
    from aftercast.stores import convert as convert

# Each name is imported on first use, so that commands pay only for what they need.
_HOMES = {
    **dict.fromkeys(("Auto", "BC", "CRR", "OneStep", "CQL", "IQL", "ReBRAC"), "learners.settings"),
    **dict.fromkeys(("ClassifierAC", "CLearning", "RCE", "Tabular"), "learners.settings"),
    "DivergenceError": "errors",
    "Evaluation": "evaluation.result",
    "Hardware": "fitting.hardware",
    "InputError": "errors",
    "Logs": "logs",
    "Policy": "policy.acting",
    "Run": "fitting.runs",
    "Store": "stores",
    "convert": "stores",
    "evaluate": "evaluation.judging",
    "fit": "fitting",
    "fit_seeds": "fitting",
    "load_policy": "policy.storage",
    "read_logs": "logs",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "tabular":
        return import_module("aftercast.tabular")
    if name not in _HOMES:
        raise AttributeError(f"module 'aftercast' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"aftercast.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
