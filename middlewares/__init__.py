"""This project's middlewares."""
