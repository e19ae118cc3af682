"""The dashboard: one page, and the routes that it reads."""
