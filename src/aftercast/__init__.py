"""Offline reinforcement learning from logs of past decisions."""
