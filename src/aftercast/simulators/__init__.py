"""Worlds in which a policy can really be run: the demo's shop, and Gymnasium."""
