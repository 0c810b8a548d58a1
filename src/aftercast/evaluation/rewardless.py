"""What logs without rewards can say of a policy. It is never whether the policy is better."""

from dataclasses import replace

import numpy as np

from aftercast.evaluation.appraisal import Appraiser
from aftercast.evaluation.choices import certain
from aftercast.evaluation.evidence import Evidence
from aftercast.evaluation.result import Evaluation, Interval
from aftercast.logs import Logs
from aftercast.models.inference import in_batches, modes, q_values
from aftercast.models.inputs import Inputs
from aftercast.policy.acting import Policy
from aftercast.training.sampling import timeline

MOST_ROWS = 20_000
ADVICE = "To learn how often it succeeds, try it for real, on a small scale."


def describe(policy: Policy, logs: Logs | None, discount: float) -> Evaluation:
    """`logs` did not train the policy, and are in its codes."""
    wanted = "its goals" if policy.architecture.encoding.goal else "success"
    nothing = Evaluation(
        verdict="cannot tell",
        sentence=f"No reward says how well the policy reaches {wanted}, so there is no verdict.",
        discount=discount,
        basis="assumes no hidden causes",
        objective="none",
        policy=Interval(),
        logged=Interval(),
        gain=Interval(),
        reasons=[ADVICE],
        episodes=0,
    )
    if logs is None:
        return nothing
    logs = replace(logs, rewards=None).take(np.arange(len(logs)) < MOST_ROWS)
    encoding, scaling = policy.architecture.encoding, policy.scaling
    table, rng = timeline(logs, scaling, encoding.steps), np.random.default_rng(0)
    rows, reasons, ranking = np.arange(len(logs)), [], None

    def towards(goals: np.ndarray) -> Inputs:
        goal = table.inputs._replace(allowed=None, images=()).at(goals) if encoding.goal else None
        return table.at(rows)._replace(goal=goal)

    anywhere = towards(rng.permutation(rows))
    actions = scaling.logged_actions(in_batches(modes, policy.networks, anywhere, rows))
    appraiser = Appraiser(Evidence(logs, discount, replace(encoding, goal=())))
    unsupported = float(appraiser.behavior.overlap(certain(logs, actions)).unsupported.mean())
    reasons.append(f"{unsupported:.0%} of its actions are ones that the logs give no evidence on.")
    later = rows + rng.geometric(1 - discount, len(rows))
    known = np.flatnonzero(later < logs.starts[1:][logs.row_episodes()])
    if encoding.goal and len(known):
        logged = scaling.actions(logs.actions)
        reached, random = (
            in_batches(q_values, policy.networks, inputs, known, logged)
            for inputs in (towards(later % len(rows)), anywhere)
        )
        ranking = float(np.mean(1 + np.sign(reached - random)) / 2)
        reasons.append(
            f"On held-out episodes, its critic ranks a goal that was reached above a random one "
            f"{ranking:.0%} of the time. Guessing would score 50%."
        )
    return replace(
        nothing,
        reasons=[*reasons, ADVICE],
        episodes=len(logs.starts) - 1,
        unsupported=unsupported,
        goal_ranking=ranking,
    )
