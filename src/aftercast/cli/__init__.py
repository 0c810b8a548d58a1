"""The `aftercast` command."""
