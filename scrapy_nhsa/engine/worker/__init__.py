"""One crawler as a worker of a run: joining, exchanging with Redis, and acknowledging."""
