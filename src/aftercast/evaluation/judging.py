"""Judges a policy on logs that did not train it."""

from dataclasses import replace

import numpy as np

from aftercast.errors import InputError
from aftercast.evaluation import comparisons, hidden_causes
from aftercast.evaluation.appraisal import Appraiser
from aftercast.evaluation.choices import Rule, choices_of
from aftercast.evaluation.evidence import Evidence
from aftercast.evaluation.fingerprints import trained_rows
from aftercast.evaluation.holdout import FEWEST_UNITS
from aftercast.evaluation.intervals import Estimate
from aftercast.evaluation.result import Basis, Decisions, Evaluation, Interval
from aftercast.evaluation.verdict import conclude, find_obstacles, more_units, sentence
from aftercast.logs import Logs
from aftercast.logs.wording import listed
from aftercast.models.architecture import Encoding
from aftercast.policy.acting import Policy
from aftercast.stores import Store
from aftercast.training import runtime
from aftercast.training.returns import is_transition, require_discount, require_returns

_LOGGER = "the logged decisions"


def evaluate(
    policy: Policy | Rule,
    logs: Logs | Store,
    *,
    discount: float | None = None,
    baseline: Policy | Rule | None = None,
) -> Evaluation:
    """Judge a policy or a rule against the logged decisions, or against `baseline`.

    A rule maps a Polars frame of observations to actions, or to a dict of each discrete action's
    probabilities. Episodes that trained a policy are left out. `discount` is the run's by default.
    Of a store, the last shard judges: the one that a fit holds out.
    """
    logs = logs.shards[-1] if isinstance(logs, Store) else logs
    policy, baseline = _unwrapped(policy), baseline and _unwrapped(baseline)
    judged = [policy] if baseline is None else [policy, baseline]
    if not isinstance(logs, Logs) or not all(isinstance(p, Policy) or callable(p) for p in judged):
        raise InputError("evaluate takes a policy or a function, then the result of read_logs.")
    policies = [p for p in judged if isinstance(p, Policy)]
    if discount is None:
        discount = policies[0].discount if policies else 0.99
    require_discount(discount)
    if any(each.architecture.encoding.goal for each in policies):
        raise InputError(
            "A policy that takes goals has no value under the logs' rewards. Fix a goal in a rule, "
            "such as lambda rows: policy.act(rows, goal=goal), and judge that on fresh logs."
        )
    require_returns(logs, discount)
    seen = np.zeros(len(logs), bool)
    for each in policies:
        seen |= trained_rows(logs.conform(each.schema), each.fingerprints)
    excluded = int(seen.sum() if logs.one_run else seen[logs.starts[:-1]].sum())
    if not is_transition(logs)[~seen].any():
        reason = "The policy trained on all of these episodes, so none is evidence. Use newer logs."
        return replace(without_evidence(logs, discount), reasons=[reason], excluded=excluded)
    logs = logs.take(~seen) if excluded else logs
    for each in policies:
        # The logs keep their own observations, and learn of actions that only a policy takes.
        known = replace(logs.schema, action=each.schema.action)
        logs = logs.conform(known)
    evaluation = judge(policy, logs, float(discount), baseline)
    kind = "rows" if logs.one_run else "episodes"
    note = f"{excluded:,} {kind} that trained the policy were left out."
    return replace(
        evaluation, excluded=excluded, reasons=evaluation.reasons + [note] * bool(excluded)
    )


def _unwrapped(rule: Policy | Rule) -> Policy | Rule:
    """`policy.act` is a rule too, but its training episodes must still be left out."""
    owner = getattr(rule, "__self__", None)
    return owner if isinstance(owner, Policy) and rule == owner.act else rule


def without_evidence(logs: Logs, discount: float) -> Evaluation:
    """For logs too small to spare any episodes."""
    logged = Appraiser(Evidence(logs, discount)).logged
    return Evaluation(
        verdict="cannot tell",
        sentence=sentence("cannot tell", Interval(), _basis(logs), logs, _LOGGER),
        discount=discount,
        basis=_basis(logs),
        objective="cost" if logs.sign < 0 else "reward",
        policy=Interval(),
        logged=logged.interval(np.inf).signed(logs.sign),
        gain=Interval(),
        reasons=[f"There were too few episodes to hold any out. {more_units(logs)}"],
        episodes=0,
    )


def judge(
    policy: Policy | Rule, logs: Logs, discount: float, baseline: Policy | Rule | None = None
) -> Evaluation:
    runtime.use_compilation_cache()
    choices = choices_of(policy, logs)
    rival_choices = None if baseline is None else choices_of(baseline, logs)
    with runtime.progress_bar("Evaluating", 3) as advance:
        evidence = Evidence(logs, discount, _encoding(policy, baseline))
        appraiser = Appraiser(evidence)
        advance(1)
        appraisal = appraiser.appraise(choices)
        rival = None if rival_choices is None else appraiser.appraise(rival_choices)
        advance(1)
        obstacles = find_obstacles(appraiser)
        shared = np.inf if obstacles else 0.0
        reference = appraiser.logged if rival is None else rival.estimate
        against = shared + (0.0 if rival is None else rival.allowance)
        constant = comparisons.best_constant(appraiser, appraisal, reference, against)

    difference, allowance = appraisal.estimate - reference, appraisal.allowance + against
    gain = difference.interval(allowance)
    periods = comparisons.periods(evidence, difference, allowance)
    verdict, reasons = conclude(evidence, difference, allowance, periods)
    reasons += obstacles or appraisal.reasons
    if rival and not obstacles:
        reasons += [f"For the baseline: {reason}" for reason in rival.reasons]
    hidden = None
    if _basis(logs) == "assumes no hidden causes":
        suspects = hidden_causes.suspects(logs.unused, appraiser.behavior.surprises())
        hidden = hidden_causes.assess(difference, gain, appraisal.residuals, suspects)
        if suspects:
            reasons.append(
                f"Unused columns predict the logged action: {listed(suspects)}. Observe any that "
                "was known before the decision, or the verdict may be wrong."
            )

    def as_logged(estimate: Estimate, allowance: float) -> Interval:
        few = evidence.independent < FEWEST_UNITS
        return estimate.interval(np.inf if few else allowance).signed(logs.sign)

    likeliest = choices.argmax(1).astype(np.int32) if evidence.discrete else choices
    return Evaluation(
        verdict=verdict,
        sentence=sentence(verdict, gain, _basis(logs), logs, "the baseline" if rival else _LOGGER),
        discount=discount,
        basis=_basis(logs),
        objective="cost" if logs.sign < 0 else "reward",
        policy=as_logged(appraisal.estimate, appraisal.allowance + shared),
        logged=as_logged(appraiser.logged, 0),
        baseline=as_logged(reference, against) if rival else None,
        gain=gain,
        headline=appraisal.headline,
        estimators={
            name: as_logged(estimate, np.inf if name in appraisal.unbounded else 0)
            for name, estimate in appraisal.estimates.items()
        },
        reasons=reasons,
        episodes=int(evidence.first.sum()),
        effective_sample_size=appraisal.effective,
        unsupported=appraisal.unsupported_share,
        best_constant=constant,
        periods=periods,
        hidden_cause=hidden,
        decisions=Decisions(
            logs, likeliest[: len(logs)], appraisal.unsupported[: len(logs)].astype(float)
        ),
    )


def _encoding(*judged: Policy | Rule | None) -> Encoding:
    """The estimators see as much of the past as any policy does, and through its encoder."""
    encodings = [each.architecture.encoding for each in judged if isinstance(each, Policy)]
    return max(encodings, key=lambda encoding: encoding.steps, default=Encoding())


def _basis(logs: Logs) -> Basis:
    # A deterministic continuous policy has no ratio, so there propensities cannot be used.
    known = logs.propensity is not None and logs.schema.action.kind == "discrete"
    return "logged propensities" if known else "assumes no hidden causes"
