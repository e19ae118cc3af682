"""Subcommands of the web service, the proxy pool and backups."""
