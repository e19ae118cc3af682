"""Turns bytes into text and tables. It knows no store and no crawl."""
