"""Sizes past which logs are refused. Each is far beyond real use, and so points at a mistake."""

COLUMNS = 50_000
OBSERVED_VALUES = 20_000
IMAGE_VALUES = 4_000_000
# Polars counts the items of a column's lists in 32 bits.
COLUMN_VALUES = 4_000_000_000
CATEGORIES = 100_000
ACTIONS = 10_000
# Of an action whose discrete parts are chosen one by one. Every row stores a number an option.
PARTS, OPTIONS = 500, 2_000
# Rows and their next observations share one int32 index.
ROWS = 1_000_000_000
# A store's largest episode or group must fit in memory, so it may fill only this many shards.
SHARDS_AN_EPISODE = 20
# Sums of squares must stay finite in float32.
MAGNITUDE = 1e15
