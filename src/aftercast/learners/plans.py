"""From a learner's settings to its plan."""

from collections.abc import Callable
from typing import Any

from aftercast.learners import bc, classifier, cql, crr, goals, iql, one_step, rebrac, settings
from aftercast.learners.recipe import Plan, Task

_PLANS: dict[type, Callable[[Any, Task], Plan]] = {
    settings.BC: bc.plan,
    settings.CRR: crr.plan,
    settings.OneStep: one_step.plan,
    settings.Tabular: one_step.plan_fallback,
    settings.CQL: cql.plan,
    settings.IQL: iql.plan,
    settings.ReBRAC: rebrac.plan,
    settings.ClassifierAC: classifier.plan,
    settings.CLearning: goals.plan_goals,
    settings.RCE: goals.plan_examples,
}


def plan(learner: settings.Learner, task: Task) -> Plan:
    return next(_PLANS[kind] for kind in type(learner).__mro__ if kind in _PLANS)(learner, task)
