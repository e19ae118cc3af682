"""Keeps a run's items through the death of a worker."""
