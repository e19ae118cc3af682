"""Requests and values as JSON, and back."""
