"""The two-phase spider, for any site that lists its documents."""
