"""Learners: their settings, the shared losses, and one short recipe a file."""
