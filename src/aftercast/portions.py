"""Which of a fit's logs train, and which are held out."""

from collections.abc import Sequence
from typing import NamedTuple

from aftercast.evaluation.fingerprints import Hashes, fingerprints
from aftercast.evaluation.holdout import split
from aftercast.jobs import Job
from aftercast.logs import Logs

REWARDLESS_SHARE = 0.1


class Portions(NamedTuple):
    training: Logs
    held_out: Logs | None
    shards: Sequence[Logs] = ()

    def fingerprints(self) -> Hashes:
        return fingerprints(self.training, self.held_out)


def portions(job: Job) -> Portions:
    if not job.evaluate:
        return Portions(job.logs, None)
    share = job.holdout if job.by_rewards or job.holdout is not None else REWARDLESS_SHARE
    return Portions(*split(job.logs, job.discount, share))
