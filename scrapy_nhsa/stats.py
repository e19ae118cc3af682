"""The stats collector under scrapy-redis's name."""

import logging

from scrapy.crawler import Crawler
from scrapy.statscollectors import MemoryStatsCollector

from scrapy_nhsa.addon import add_stats_extension
from scrapy_nhsa.core.command_line import is_inspection_command

logger = logging.getLogger(__name__)


class RedisStatsCollector(MemoryStatsCollector):
    """Keeps this worker's stats in memory, and turns on the extension that sums them in Redis."""

    def __init__(self, crawler: Crawler) -> None:
        super().__init__(crawler)
        if not is_inspection_command():
            add_stats_extension(crawler.settings)
            logger.warning(
                "RedisStatsCollector does not write <spider>:stats. The sums over all workers "
                "are in spider:<spider>:stats. To drop "
                "this warning, replace STATS_CLASS with ADDONS = {'scrapy_nhsa.Addon': 500}."
            )
