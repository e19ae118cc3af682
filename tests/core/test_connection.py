"""Settings, addresses and the private server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from scrapy.settings import Settings

from scrapy_nhsa.core.errors import SettingError, UnavailableError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.redis.connection import connect
from tests.support import wait_until
from tests.support.servers import RedisServer, free_port

USER = """
import sys
from scrapy.settings import Settings
from scrapy_nhsa.redis.connection import connect
from scrapy_nhsa.core.options import Options
connection = connect(Options(Settings({"NHSA_DATA_DIR": sys.argv[1]})))
connection.client.incr("users")
print(connection.client.info()["process_id"], flush=True)
sys.stdin.read()
"""


def options(**settings):
    return Options(Settings(settings))


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def test_the_command_line_wins_over_the_environment_and_that_over_the_project(monkeypatch):
    settings = Settings({"NHSA_BATCH": "project"})
    assert Options(settings).text("NHSA_BATCH") == "project"
    monkeypatch.setenv("NHSA_BATCH", "environment")
    assert Options(settings).text("NHSA_BATCH") == "environment"
    settings.set("NHSA_BATCH", "line", "cmdline")
    assert Options(settings).text("NHSA_BATCH") == "line"


@pytest.mark.parametrize("value", ["nan", "inf", "-1", "fast", [1]])
def test_a_bad_number_names_its_setting(value):
    with pytest.raises(SettingError, match="NHSA_RATE_LIMIT must be a number"):
        options(NHSA_RATE_LIMIT=value).number("NHSA_RATE_LIMIT", 0)


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:1",
        "http://127.0.0.1:1",
        "redis://:hunter/2@127.0.0.1:1",
        "redis://:hunter?2@127.0.0.1:1",
        "redis://:hunter#2@127.0.0.1:1",
        "redis+sentinel://:hunter@127.0.0.1:1",
        "redis+other://127.0.0.1:1/name",
    ],
)
def test_a_malformed_url_is_refused_without_quoting_its_password(url):
    with pytest.raises(SettingError, match="REDIS_URL must be") as caught:
        connect(options(REDIS_URL=url))

    assert "hunter" not in str(caught.value)


@pytest.mark.parametrize("form", ["redis://{}", "redis+sentinel://{}/x", "redis+cluster://{}"])
def test_a_server_that_is_named_and_away_is_never_replaced(tmp_path, form):
    place = f"127.0.0.1:{free_port()}"

    with pytest.raises(UnavailableError, match=place):
        connect(options(REDIS_URL=form.format(f":hunter@{place}"), NHSA_DATA_DIR=tmp_path))

    assert list(tmp_path.iterdir()) == []


def test_a_wrong_sentinel_password_is_named_briefly(tmp_path):
    with RedisServer(tmp_path, "requirepass pw", password="pw") as server:
        url = f"redis+sentinel://127.0.0.1:{server.port}/x?sentinel_password=hunter"
        with pytest.raises(UnavailableError, match=r"refused .* sentinel_password") as caught:
            connect(options(REDIS_URL=url))

    assert "hunter" not in str(caught.value) and "ConnectionPool" not in str(caught.value)


def test_a_password_in_the_query_is_not_taken_for_the_address():
    url = f"redis://127.0.0.1:{free_port()}"

    with pytest.raises(UnavailableError, match=f"Redis at {url} ") as caught:
        connect(options(REDIS_URL=f"{url}?password=ab@hunter"))

    assert "hunter" not in str(caught.value)


def test_every_way_to_name_a_server_reaches_the_same_database(tmp_path_factory):
    socket = tmp_path_factory.mktemp("s") / "s"
    with RedisServer(
        socket.parent, "requirepass pw", f"unixsocket {socket}", password="pw"
    ) as server:
        ways = [
            {"REDIS_URL": f"redis://:pw@127.0.0.1:{server.port}/3"},
            {"REDIS_URL": f"unix://:pw@{socket}?db=3"},
            {"REDIS_URL": server.url, "REDIS_DB": 3, "REDIS_PARAMS": {"password": "pw"}},
            {
                "REDIS_HOST": "127.0.0.1",
                "REDIS_PORT": server.port,
                "REDIS_PARAMS": {"password": "pw", "db": 3},
            },
        ]
        for number, settings in enumerate(ways, 1):
            with connect(options(**settings)) as connection:
                assert connection.client.incr("n") == number
                assert "pw@" not in connection.address


def test_users_of_a_folder_share_one_server_that_ends_with_the_last(tmp_path):
    folder = tmp_path / ("一个很长的文件夹名 " * 8)
    command = [sys.executable, "-c", USER, folder]
    users = [subprocess.Popen(command, stdin=-1, stdout=-1) for _ in range(3)]
    [server] = {int(user.stdout.readline()) for user in users}

    for user in users:
        assert is_running(server)
        user.kill()
        user.communicate()

    wait_until(lambda: not is_running(server), "the server to end")
    with connect(options(NHSA_DATA_DIR=folder)) as connection:
        assert connection.client.get("users") == b"3"


def test_a_private_server_that_dies_is_started_again(tmp_path):
    with connect(options(NHSA_DATA_DIR=tmp_path)) as connection:
        connection.client.set("kept", 1)
        server = connection.client.info()["process_id"]
        os.kill(server, signal.SIGKILL)
        wait_until(lambda: not is_running(server), "the server to end")

        assert connection.client.get("kept") == b"1"


def test_without_a_server_program_the_error_gives_the_install_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sys, "executable", str(Path(tmp_path, "python")))

    with pytest.raises(UnavailableError, match="apt install redis-server"):
        connect(options(NHSA_DATA_DIR=tmp_path))
