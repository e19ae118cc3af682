"""Subcommands that start, watch and steer the run of any spider."""
