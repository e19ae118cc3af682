"""Which hosts a document's files are fetched from. No request leaves this process."""

from types import SimpleNamespace

import pytest
from scrapy.http import Response

from scrapy_nhsa.sites.articles import FileLink
from scrapy_nhsa.sites.downloads import Downloader
from scrapy_nhsa.sites.urls import Site

HOME = "https://ybj.example.gov.cn"


@pytest.mark.parametrize(
    ("base", "host", "is_asked", "fails_the_run"),
    [
        (HOME, "ybj.example.gov.cn", True, True),
        (HOME, "files.example.gov.cn:8080", True, False),
        (HOME, "files.example.gov.cn.test", False, False),
        (HOME, "files.test", False, False),
        ("http://mirror.test", "files.example.gov.cn", False, False),
    ],
)
def test_a_government_site_may_keep_its_files_on_another(base, host, is_asked, fails_the_run):
    asked = []

    async def download_async(request):
        asked.append(request.url)
        return Response(request.url, status=503)

    crawler = SimpleNamespace(engine=SimpleNamespace(download_async=download_async))
    link = FileLink(f"https://{host}/a.pdf", "a.pdf")
    saving = Downloader(crawler, Site(HOME, base), None, 100).save(
        link, id="x", referer=base, read=False
    )
    with pytest.raises(StopIteration) as end:
        saving.send(None)
    download = end.value.value
    assert (asked, download.temporary) == ([link.url] * is_asked, fails_the_run)
    assert ("HTTP 503" if is_asked else f'add "{host}"') in download.file["error"]
