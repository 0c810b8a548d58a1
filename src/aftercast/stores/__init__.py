"""Logs larger than memory, as a folder of memory-mapped shards."""

from aftercast.stores.converting import convert
from aftercast.stores.store import Store

__all__ = ["Store", "convert"]
