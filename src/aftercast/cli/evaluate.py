"""`aftercast evaluate`."""

import json
from pathlib import Path

import aftercast
from aftercast.cli.flags import JsonFlag, RoleFlags
from aftercast.logs import Roles, read_logs

# Naming one of these anew drops the others that the run remembers.
_ALTERNATIVES = {"reward": "cost", "cost": "reward"}


def evaluate(
    run: Path,
    logs: str,
    /,
    *,
    roles: RoleFlags = None,
    baseline: Path | None = None,
    discount: float | None = None,
    as_json: JsonFlag = False,
) -> None:
    """Judge a saved policy on other logs, read with the roles that its run remembers.

    Parameters
    ----------
    run
        A folder that fit wrote.
    logs
        A file, a folder, a glob or a Minari id. Episodes that trained the policy are left out.
    baseline
        Another run to compare with, instead of the logged decisions.
    discount
        By default, the run's.
    """
    policy = aftercast.load_policy(run)
    remembered, given = policy.roles.to_dict(), (roles or Roles()).to_dict()
    for name in given.keys() & _ALTERNATIVES.keys():
        remembered.pop(_ALTERNATIVES[name], None)
    evaluation = aftercast.evaluate(
        policy,
        read_logs(logs, **remembered | given),
        discount=discount,
        baseline=aftercast.load_policy(baseline) if baseline else None,
    )
    print(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
