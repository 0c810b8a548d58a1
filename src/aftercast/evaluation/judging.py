"""Judges a policy on logs that did not train it."""

from dataclasses import replace

import numpy as np

from aftercast.errors import InputError
from aftercast.evaluation import comparisons, hidden_causes
from aftercast.evaluation.appraisal import Appraisal, Appraiser
from aftercast.evaluation.choices import Rule, choices_of
from aftercast.evaluation.evidence import Evidence
from aftercast.evaluation.fingerprints import trained_rows
from aftercast.evaluation.holdout import FEWEST_UNITS
from aftercast.evaluation.intervals import Estimate, effective_size
from aftercast.evaluation.result import Basis, Decisions, Evaluation, HiddenCause, Interval
from aftercast.evaluation.verdict import more_data, sentence, verdict_of
from aftercast.logs import Logs, option
from aftercast.logs.wording import listed
from aftercast.policy.acting import Policy
from aftercast.training import runtime
from aftercast.training.returns import is_transition, require_discount, require_returns

_LOGGER = "the logged decisions"


def evaluate(
    policy: Policy | Rule,
    logs: Logs,
    *,
    discount: float | None = None,
    baseline: Policy | Rule | None = None,
) -> Evaluation:
    """Judge a policy or a rule against the logged decisions, or against `baseline`.

    A rule maps a Polars frame of observations to actions, or to a dict of each discrete action's
    probabilities. Episodes that trained a policy are left out. `discount` is the run's by default.
    """
    policy, baseline = _unwrapped(policy), baseline and _unwrapped(baseline)
    judged = [policy] if baseline is None else [policy, baseline]
    if not isinstance(logs, Logs) or not all(isinstance(p, Policy) or callable(p) for p in judged):
        raise InputError("evaluate takes a policy or a function, then the result of read_logs.")
    policies = [p for p in judged if isinstance(p, Policy)]
    if discount is None:
        discount = policies[0].discount if policies else 0.99
    require_discount(discount)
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
        reasons=[f"There were too few episodes to hold any out. {_more_units(logs)}"],
        episodes=0,
    )


def judge(
    policy: Policy | Rule, logs: Logs, discount: float, baseline: Policy | Rule | None = None
) -> Evaluation:
    runtime.use_compilation_cache()
    choices = choices_of(policy, logs)
    rival_choices = None if baseline is None else choices_of(baseline, logs)
    with runtime.progress_bar("Evaluating", 3) as advance:
        evidence = Evidence(logs, discount)
        appraiser = Appraiser(evidence)
        advance(1)
        appraisal = appraiser.appraise(choices)
        rival = None if rival_choices is None else appraiser.appraise(rival_choices)
        advance(1)
        obstacles = _obstacles(appraiser)
        shared = np.inf if obstacles else 0.0
        reference = appraiser.logged if rival is None else rival.estimate
        against = shared + (0.0 if rival is None else rival.allowance)
        constant = comparisons.best_constant(appraiser, appraisal, reference, against)

    difference, allowance = appraisal.estimate - reference, appraisal.allowance + against
    gain = difference.interval(allowance)
    rounding = 1e-6 * np.ptp(evidence.reward) + 1e-9 * np.abs(evidence.reward).max()
    verdict, episodes = verdict_of(gain, rounding), int(evidence.first.sum())
    reasons = obstacles or appraisal.reasons + [
        f"For the baseline: {reason}" for reason in (rival.reasons if rival else [])
    ]
    periods = comparisons.periods(evidence, difference, allowance)
    if verdict == "cannot tell" and gain.low is not None:
        noise = float(np.mean(difference.margins()))
        reasons.append(more_data(abs(difference.value) - allowance, noise, episodes))
    elif periods and {verdict, verdict_of(periods[-1].gain, rounding)} == {"better", "worse"}:
        verdict = "cannot tell"
        reasons.append(
            f"Since {periods[-1].first} the gain has had the opposite sign, so the world may have "
            "changed. Fit again on recent logs."
        )
    elif verdict != "cannot tell":
        side = "above" if verdict == "better" else "below"
        reasons.insert(0, f"The whole interval lies {side} zero, on logs kept from training.")
    hidden = None
    if _basis(logs) == "assumes no hidden causes":
        hidden = _hidden_cause(appraiser, appraisal, difference, gain)
        if hidden.suspects:
            reasons.append(
                f"Unused columns predict the logged action: {listed(hidden.suspects)}. Observe "
                "any that was known before the decision, or the verdict may be wrong."
            )
    likeliest = choices.argmax(1).astype(np.int32) if evidence.discrete else choices
    few = np.inf if _independent(evidence) < FEWEST_UNITS else 0.0
    return Evaluation(
        verdict=verdict,
        sentence=sentence(verdict, gain, _basis(logs), logs, "the baseline" if rival else _LOGGER),
        discount=discount,
        basis=_basis(logs),
        objective="cost" if logs.sign < 0 else "reward",
        policy=appraisal.estimate.interval(appraisal.allowance + shared).signed(logs.sign),
        logged=appraiser.logged.interval(few).signed(logs.sign),
        baseline=reference.interval(against).signed(logs.sign) if rival else None,
        gain=gain,
        headline=appraisal.headline,
        estimators={
            name: estimate.interval(np.inf if name in appraisal.unbounded else few).signed(
                logs.sign
            )
            for name, estimate in appraisal.estimates.items()
        },
        reasons=reasons,
        episodes=episodes,
        effective_sample_size=appraisal.effective,
        unsupported=appraisal.unsupported_share,
        best_constant=constant,
        periods=periods,
        hidden_cause=hidden,
        decisions=Decisions(
            logs, likeliest[: len(logs)], appraisal.unsupported[: len(logs)].astype(float)
        ),
    )


def _basis(logs: Logs) -> Basis:
    # A deterministic continuous policy has no ratio, so there propensities cannot be used.
    known = logs.propensity is not None and logs.schema.action.kind == "discrete"
    return "logged propensities" if known else "assumes no hidden causes"


def _independent(evidence: Evidence) -> int:
    """How many units there are in effect: one that holds most of the episodes leaves about one."""
    return round(effective_size(np.bincount(evidence.unit, evidence.start).astype(float)))


def _obstacles(appraiser: Appraiser) -> list[str]:
    """Why these logs can judge no policy at all."""
    evidence, logs = appraiser.evidence, appraiser.evidence.logs
    if (count := _independent(evidence)) < FEWEST_UNITS:
        kind = "blocks of time" if logs.one_run else "groups" if logs.roles.group else "episodes"
        kind += ", in effect," * int(count < evidence.unit.max())
        return [f"Only {count} independent {kind} could judge the policy. {_more_units(logs)}"]
    totals = np.bincount(evidence.stretch, evidence.decay * evidence.reward)
    if not (np.ptp(evidence.reward) or np.ptp(totals)):
        return ["The returns never vary, so no action can be seen to matter. Check the reward."]
    if appraiser.behavior.is_rule():
        return [
            "The logged actions follow a fixed rule, so the logs do not show what another action "
            "would have done. Take a small share of actions at random, and log their chances."
        ]
    return []


def _more_units(logs: Logs) -> str:
    hint = f" If they are one long run, use {option('time')} without an episode."
    is_long = not logs.one_run and len(logs) > 1000 * (len(logs.starts) - 1)
    return (
        f"A verdict needs at least {FEWEST_UNITS} that did not train it. Log more." + hint * is_long
    )


def _hidden_cause(
    appraiser: Appraiser, appraisal: Appraisal, difference: Estimate, gain: Interval
) -> HiddenCause:
    def strength(distance: float) -> float | None:
        return hidden_causes.strength_to_shift(difference, appraisal.residuals, distance)

    suspects = hidden_causes.suspects(
        appraiser.evidence.logs.unused, appraiser.behavior.surprises()
    )
    if gain.low is None or gain.high is None:
        return HiddenCause(None, None, suspects)
    clearance = max(gain.low, -gain.high, 0.0)
    return HiddenCause(strength(abs(difference.value)), strength(clearance), suspects)
