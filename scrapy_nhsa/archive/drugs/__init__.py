"""What each catalogue and price list of the archive says of a drug."""

from scrapy_nhsa.archive.drugs.lookup import look_up
from scrapy_nhsa.archive.drugs.model import CatalogueEvent, Drug, DrugListing, Facts
from scrapy_nhsa.archive.drugs.name_lists import read_names, split_names

__all__ = ["CatalogueEvent", "Drug", "DrugListing", "Facts", "look_up", "read_names", "split_names"]
