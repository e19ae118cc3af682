"""Subcommands that set up and crawl a government site."""
