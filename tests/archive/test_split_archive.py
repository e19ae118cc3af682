import threading

from tests.support import ROOT, wait_until


def test_a_worker_warns_when_another_host_has_an_archive_of_its_own(
    nhsa_project, small_site, tmp_path
):
    (tmp_path / "sitecustomize.py").write_text("import socket; socket.gethostname = lambda: 'far'")
    go_on = threading.Event()
    small_site.before = lambda target: go_on.wait(170)
    try:
        far = nhsa_project.crawl(small_site, PYTHONPATH=f"{tmp_path}:{ROOT}", NHSA_DATA_DIR="far")
        wait_until(lambda: small_site.requests, "the first worker")
        near = nhsa_project.crawl(small_site)
        near.wait_for_log("those on far each write to a local archive")
    finally:
        go_on.set()
    near.succeed()
    far.succeed()
