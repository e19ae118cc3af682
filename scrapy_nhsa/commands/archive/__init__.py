"""Subcommands that read and maintain the archive."""
