"""Judging a policy from logs alone: estimators, intervals and the verdict."""
