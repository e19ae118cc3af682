"""Backups: one ZIP file with the Redis keys, the stores, the files, secrets and settings."""
