"""Reports a pause that holds up the daily run, so that it is not taken for a day without news."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from scrapy_nhsa.archive.digest.wording import DEFAULT_TITLE
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.core.notify import DeliveryError, open_channels
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.leases.admin import RunAdmin

logger = logging.getLogger(__name__)


def report_pauses(sites: Sequence[str], options: Options) -> bool:
    """Tell the digest's destinations if any of these sites is paused, and return whether so."""
    if not (paused := [site for site in sites if _is_paused(site, options)]):
        return False
    logger.warning("The crawl of %s is paused, which holds up the daily run.", ", ".join(paused))
    title = options.text("NHSA_DIGEST_TITLE", DEFAULT_TITLE)
    commands = "\n".join(f"scrapy nhsa resume {site}" for site in paused)
    text = (
        f"【抓取已暂停】{'、'.join(paused)}\n每日抓取已到时间，但要等暂停结束。"
        f"网站上可能有尚未抓到的更新。请在抓取页面点“继续”，或运行：\n{commands}"
    )
    with suppress(NhsaError):  # The digest names a destination that is mistyped.
        for channel in open_channels(options.strings("NHSA_DIGEST_TO"), "NHSA_DIGEST_TO"):
            try:
                channel.send(f"{title}：抓取已暂停", text)
            except DeliveryError as error:
                logger.error("The pause was not reported: %s", error)
    return True


def end_idle_pauses(sites: Sequence[str], options: Options) -> None:
    """End the pauses that have outlived their workers, for an operator who starts a crawl."""
    for site in sites:
        with suppress(NhsaError), RunAdmin.open(site, options) as admin:
            if (status := admin.status())["paused"] and not status["workers"]:
                admin.resume()


def _is_paused(site: str, options: Options) -> bool:
    with suppress(NhsaError), RunAdmin.open(site, options) as admin:
        return bool(admin.status()["paused"])
    return False
