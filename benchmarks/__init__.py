"""Benchmarks and chaos runs. Run each from the checkout: `python -m benchmarks.<name>`."""
