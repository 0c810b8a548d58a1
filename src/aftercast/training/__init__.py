"""From logs to trained networks: units, sampling and the compiled loop."""
