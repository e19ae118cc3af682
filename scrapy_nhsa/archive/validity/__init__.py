"""Reads what a document says about being in force: its dates, and what it repeals."""
