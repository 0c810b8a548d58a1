"""`aftercast evaluate`."""

import json
from pathlib import Path

import aftercast
from aftercast.cli.flags import JsonFlag, RoleFlags, for_another_file
from aftercast.logs import read_logs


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
    evaluation = aftercast.evaluate(
        policy,
        read_logs(logs, **for_another_file(policy.roles, roles).to_dict()),
        discount=discount,
        baseline=aftercast.load_policy(baseline) if baseline else None,
    )
    print(json.dumps(evaluation.to_dict(), indent=2) if as_json else evaluation)
