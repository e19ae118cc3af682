"""Fixed pages (PDF and OFD): lines and tables from characters placed on a page."""
