"""This project's spiders."""
