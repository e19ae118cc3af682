"""`NHSA_REVISIT`: what a new run fetches again. `leases/lua/lib/revisit.lua` applies the rule."""

import re

from scrapy_nhsa.core.options import Options

_AGE = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def read_revisit(options: Options, *, remembers: bool = False) -> str:
    """The setting as `JoinOptions.revisit` takes it.

    Unset, it is `all`, as in plain Scrapy. It is `never` for a crawl that `remembers` by its
    nature, and where the project has asked in another way that seen pages stay seen.
    """
    remembers = remembers or options.flag("SCHEDULER_PERSIST") or bool(options.get("NHSA_BATCH"))
    text = options.text("NHSA_REVISIT", "never" if remembers else "all").lower()
    if age := _AGE.fullmatch(text):
        return str(round(float(age[1]) * _SECONDS[age[2]] * 1000))
    if text not in ("never", "lists", "all"):
        raise options.invalid("NHSA_REVISIT", "never, lists, all, or an age such as 12h or 7d")
    return text
