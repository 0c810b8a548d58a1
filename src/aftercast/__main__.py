import sys

from aftercast.cli import run

sys.exit(run())
