"""Tables read row by row: finding the rows that hold some words, and comparing two documents."""

from scrapy_nhsa.archive.rows.comparison import Comparer, compare
from scrapy_nhsa.archive.rows.model import Comparison, FoundRows, Row
from scrapy_nhsa.archive.rows.search import find_rows

__all__ = ["Comparer", "Comparison", "FoundRows", "Row", "compare", "find_rows"]
