"""Which of a fit's logs train, and which are held out."""

from collections.abc import Sequence
from typing import NamedTuple

from aftercast.evaluation.fingerprints import Hashes, fingerprints
from aftercast.evaluation.holdout import split
from aftercast.fitting.jobs import Job
from aftercast.logs import Logs

REWARDLESS_SHARE = 0.1


class Portions(NamedTuple):
    training: Logs
    held_out: Logs | None
    shards: Sequence[Logs] = ()
    """All that trains, if `training` is only the first of them."""

    def fingerprints(self) -> Hashes:
        return fingerprints(self.shards or [self.training], self.held_out)


def portions(job: Job) -> Portions:
    if job.store and len(shards := job.store.shards) > 1:
        if job.evaluate:
            return Portions(job.logs, shards[-1], shards[:-1])
        return Portions(job.logs, None, shards)
    if not job.evaluate:
        return Portions(job.logs, None)
    share = job.holdout if job.by_rewards or job.holdout is not None else REWARDLESS_SHARE
    return Portions(*split(job.logs, job.discount, share))
