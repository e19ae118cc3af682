"""One crawl in Redis: its queue and leases, its run, its pace, and the worker that takes part."""
