import threading

from tests.support import wait_until
from tests.support.crawls import kill_at


def test_a_run_refuses_a_worker_with_another_archive(nhsa_project, small_site):
    go_on = threading.Event()
    small_site.before = lambda target: go_on.wait(170)
    try:
        first = nhsa_project.crawl(small_site)
        wait_until(lambda: small_site.requests, "the first worker")
        other = nhsa_project.crawl(small_site, NHSA_DATA_DIR="other").fail()
    finally:
        go_on.set()
    first.succeed()

    assert "and this worker to another" in other.log
    assert set(nhsa_project.documents()) == {x["id"] for x in small_site.expected()}


def test_a_run_that_is_resumed_into_another_archive_fills_that_one_whole(nhsa_project, small_site):
    kill_at("details", 6, nhsa_project, small_site, "-sNHSA_DATA_DIR=other")
    small_site.before = lambda target: None

    nhsa_project.crawl(small_site).succeed()

    assert set(nhsa_project.documents()) == {x["id"] for x in small_site.expected()}
