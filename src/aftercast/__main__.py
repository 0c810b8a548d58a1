import sys

from aftercast.cli import main

sys.exit(main())
