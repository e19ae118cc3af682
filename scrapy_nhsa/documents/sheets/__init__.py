"""Workbooks and CSV, with each cell as the sheet shows it."""
