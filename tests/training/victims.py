"""Work for child processes, which kill themselves at a chosen operation on their files."""

import itertools
import multiprocessing
import os
import signal
import sys

from aftercast.fitting import folders

CHANGES = {"open", "os.link", "os.mkdir", "os.remove", "os.rename", "os.rmdir", "os.symlink"}


def killed(target, *arguments):
    """Whether `target` was killed before it could finish."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["pytest", "equinox", "optax", "scipy.special"])
    process = context.Process(target=target, args=arguments)
    process.start()
    process.join()
    assert process.exitcode in (0, -signal.SIGKILL)
    return bool(process.exitcode)


def die_at(moment, folder, events=CHANGES):
    counter = itertools.count()

    def hook(event, arguments):
        if event in events and str(folder) in repr(arguments) and next(counter) == moment:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def publish(folder, files, moment):
    die_at(moment, folder)
    folders.publish(folder, files)


def checkpoint_every_chunk(assign):
    """Whatever the clock says."""
    from aftercast.training import journal, loop

    assign(journal, "CHECKPOINT_SECONDS", 0)
    assign(journal, "MOST_SHARE", float("inf"))
    assign(loop, "CHUNK_SECONDS", 1e6)
    assign(loop, "CURVE_POINTS", 6)


def command(words, folder, moment):
    from aftercast.cli import main

    checkpoint_every_chunk(setattr)
    die_at(moment, folder, {"os.rename"})
    sys.exit(main(words))
