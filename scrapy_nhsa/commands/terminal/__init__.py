"""What commands show on a terminal: progress, summaries and documents."""
