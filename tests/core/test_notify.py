import socket
from types import SimpleNamespace

import certifi
import pytest

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.notify import DeliveryError, open_channels, webhooks
from tests.support.receivers import PATHS, SECRET, TOKEN
from tests.support.storage import options_of


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """Time that passes only by sleeping."""
    clock = SimpleNamespace(now=0.0, time=lambda: 1_700_000_000, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds)
    monkeypatch.setattr(webhooks, "time", clock)
    return clock


def channel(url):
    (only,) = open_channels([url], "SETTING")
    return only


def test_signatures_match_known_vectors(bot_server):
    channel(bot_server.url("dingtalk")).send("标题", "正文")
    channel(bot_server.url("feishu")).send("标题", "正文")

    (dingtalk,), (feishu,) = bot_server.bodies["dingtalk"], bot_server.bodies["feishu"]
    assert dingtalk["query"] == {
        "access_token": TOKEN,
        "timestamp": "1700000000000",
        "sign": "figG6qqCA/lRh0hsGCW2zNtNV5znkAFut5BI0zKhqnQ=",
    }
    assert feishu["timestamp"] == "1700000000"
    assert feishu["sign"] == "S7TuSij45SE3ul/eGkJ5Bwcxf8ZNyPIQzqpjNU85VYk="


@pytest.mark.parametrize("kind", PATHS)
def test_blocks_are_split_to_fit_and_each_arrives_once(bot_server, kind):
    blocks = [f"[{n}]" + '医保"<\n' * (n % 90) + "。" for n in range(150)] + ["长" * 200_000]

    parts = list(channel(bot_server.url(kind)).deliver("题" * 300, blocks))

    texts = bot_server.texts[kind]
    assert [n for part in parts for n in part] == list(range(151))
    assert len(texts) == len(parts) > 1
    assert all("".join(texts).count(f"[{n}]") == 1 for n in range(150))
    assert texts[-1].endswith("长…")
    assert f"({len(parts)}/{len(parts)})" in texts[-1]


@pytest.mark.parametrize(("kind", "most", "span"), [("dingtalk", 20, 60), ("feishu", 5, 1)])
def test_a_bot_is_never_sent_more_than_its_rate(bot_server, clock, kind, most, span):
    times = [clock.now for _ in channel(bot_server.url(kind)).deliver("t", ["长" * 5000] * 45)]

    assert times[most - 1] == 0
    assert all(late - early > span for early, late in zip(times, times[most:], strict=False))


@pytest.mark.parametrize(
    ("kind", "answer", "cause"),
    [
        ("dingtalk", (200, {"errcode": 400101, "errmsg": f"no token {TOKEN}"}), "400101"),
        ("wecom", (200, {"errcode": 93000, "errmsg": "invalid webhook"}), "invalid webhook"),
        ("feishu", (200, {"code": 19001, "msg": f"{TOKEN} {SECRET}"}), "19001"),
        ("feishu", (400, {"code": 19024, "msg": "Key Words Not Found"}), "add #keyword="),
        ("dingtalk", (502, b"<html>"), "HTTP 502"),
        ("feishu", (200, b"<html>log in</html>"), "did not answer as a bot"),
        ("wecom", (200, {}), "did not answer as a bot"),
        ("webhook", (500, {}), "HTTP 500"),
        ("webhook", (302, {}), "HTTP 302"),
    ],
)
def test_a_refusal_names_its_cause_and_no_credential(bot_server, kind, answer, cause):
    bot_server.script = [answer]

    with pytest.raises(DeliveryError, match=cause) as caught:
        channel(bot_server.url(kind)).send("t", "x")

    assert TOKEN not in str(caught.value)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("kind", "answer"),
    [
        ("wecom", (200, {"errcode": -1})),
        ("wecom", (200, {"errcode": 45009})),
        ("dingtalk", (200, {"errcode": 410100})),
        ("feishu", (400, {"code": 9499, "msg": "too many request"})),
        ("feishu", (429, {"code": 1})),
        ("feishu", (429, b"")),
        ("webhook", (429, b"")),
    ],
)
def test_a_rate_limit_is_waited_out(bot_server, clock, kind, answer):
    bot_server.script = [answer] * 3
    channel(bot_server.url(kind)).send("t", "x")
    assert bot_server.texts[kind] == ["t\n\nx"] and clock.now >= 30


def test_a_block_that_is_refused_for_its_content_holds_up_no_other(bot_server, monkeypatch):
    usual, refusal = bot_server.answer, (200, {"errcode": 430102})
    monkeypatch.setattr(
        bot_server, "answer", lambda url, raw: refusal if b"banned" in raw else usual(url, raw)
    )
    blocks = ["one", "two\nbanned link", "three", "banned title", "five"]

    parts = list(channel(bot_server.url("dingtalk")).deliver("t", blocks))

    assert [n for part in parts for n in part] == [0, 1, 2, 3, 4]
    said = "".join(bot_server.texts["dingtalk"])
    assert [said.count(word) for word in ("one", "two", "three", "five", "拒收")] == [1, 1, 1, 1, 2]


@pytest.mark.parametrize("kind", ["dingtalk", "feishu"])
def test_every_message_carries_the_bots_keyword(bot_server, kind):
    list(channel(f"{bot_server.url(kind)}&keyword=医保").deliver("t", ["长" * 9000] * 2))
    open_channels([bot_server.url(kind)], "S", keyword="动态")[0].send("t")
    assert [text[-2:] for text in bot_server.texts[kind]] == ["医保", "医保", "动态"]


def test_text_cannot_mention_a_slack_channel(bot_server):
    text = "<@U1> <https://a.example|x> 请@everyone <5% me@here.example"
    channel(bot_server.url("webhook")).send("<!channel>", text)
    assert bot_server.texts["webhook"] == [
        "＜!channel>\n\n＜@U1> ＜https://a.example|x> 请＠everyone <5% me@here.example"
    ]


@pytest.mark.parametrize("between", [",", ";", "; ", " ", "，", "；", "、", "%3B", "&to=", ";to="])
def test_any_way_of_listing_recipients_reaches_all(between):
    mail = f"smtp://a.example?from=me@a.example&to=a@a.example{between}b@a.example"
    setting = options_of(TO=f"{mail}; https://a.example/hook").strings("TO")
    assert [each.name for each in open_channels(setting, "TO")] == [
        "e-mail to a@a.example",
        "e-mail to b@a.example",
        "webhook at a.example",
    ]


def test_mail_reaches_a_server_with_old_ciphers_but_not_an_untrusted_one(mail_server, monkeypatch):
    box = mail_server("implicit", ciphers="AES128-SHA")
    url = f"smtps://me%40a.example:p%40ss@127.0.0.1:{box.port}?to=you@a.example"
    channel(url).send("t")
    monkeypatch.setenv("SSL_CERT_FILE", certifi.where())
    with pytest.raises(DeliveryError, match="certificate is not trusted"):
        channel(url).send("t")
    assert len(box.mails) == 1


def test_an_unreachable_server_is_a_delivery_error():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        port = closed.getsockname()[1]
        with pytest.raises(DeliveryError, match=f"webhook at 127.0.0.1:{port}: .*refused"):
            channel(f"http://127.0.0.1:{port}/{TOKEN}").send("t")


def test_text_cannot_mention_the_group(bot_server):
    channel(bot_server.url("feishu")).send("t", '<at user_id="all">all</at>')
    assert "<" not in bot_server.texts["feishu"][0]


def test_a_webhook_gets_data_and_the_login_of_its_url(bot_server):
    channel(bot_server.url("webhook").replace("//", "//u:p%40@")).send("t", "x", {"alert": "a"})

    assert bot_server.bodies["webhook"] == [{"title": "t", "text": "x", "alert": "a", "query": {}}]
    assert bot_server.headers["Authorization"] == "Basic dTpwQA=="


def test_a_prefix_names_the_kind_and_a_repeat_counts_once():
    assert channel("feishu+https://relay.example/x").name == "feishu at relay.example"
    assert len(open_channels(["https://a.example/x"] * 2 + ["https://a.example/y"], "S")) == 2


@pytest.mark.parametrize(
    "url",
    [
        "hunter2",
        "ftp://a.example/hunter2",
        "slack+https://a.example/hunter2",
        "https://a.example/robot/send#hunter2",
        "https://a.example/cgi-bin/webhook/send#secret=hunter2",
        "smtp://me:hunter2/x@a.example?to=a@a.example",
        "smtp://me:hunter2@a.example",
        "smtp://a.example?from=a@a.example&to=b@a.example&c@a.example",
        "smtp://a.example?from=a@a.example&to=b@a.example/c@a.example",
        "smtp://me:hunter2@a.example?to=a@a.example",
        "smtp://a.example?from=a@a.example&to=b@a.example%0ABcc:hunter2@a.example",
    ],
)
def test_a_bad_destination_names_the_setting_and_no_credential(url):
    with pytest.raises(SettingError, match="SETTING: destination 1") as caught:
        channel(url)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(("scheme", "tls"), [("smtp", "starttls"), ("smtps", "implicit")])
def test_mail_arrives_over_tls(mail_server, scheme, tls):
    box = mail_server(tls)
    url = f"{scheme}://me%40a.example:p%40ss@127.0.0.1:{box.port}?to=you+x@a.example"

    channel(url).send("标题\r\nBcc: x@a.example", "正文")

    (mail,) = box.mails
    assert (mail["From"], mail["To"], mail["Bcc"]) == ("me@a.example", "you+x@a.example", None)
    assert mail["Subject"] == "标题 Bcc: x@a.example"
    assert mail.get_content().strip() == "正文"


def test_a_password_is_not_sent_without_tls(mail_server):
    box = mail_server()
    with pytest.raises(DeliveryError, match="STARTTLS"):
        channel(f"smtp://me%40a.example:p%40ss@127.0.0.1:{box.port}?to=a@a.example").send("t")


def test_each_recipient_is_a_channel_of_its_own(mail_server):
    box = mail_server()
    url = f"smtp://127.0.0.1:{box.port}?from=me@a.example&to=nobody@a.example&to=you@a.example"
    refused, reached = open_channels([url], "SETTING")

    with pytest.raises(DeliveryError, match=r": 550 no such user$"):
        refused.send("t")
    reached.send("t")

    assert [mail["To"] for mail in box.mails] == ["you@a.example"]


@pytest.mark.parametrize("goodbye", ["\0\0\0", "421 closing"])
def test_accepted_mail_is_delivered_whatever_answers_quit(mail_server, goodbye):
    box = mail_server()
    box.goodbye = goodbye
    channel(f"smtp://127.0.0.1:{box.port}?from=me@a.example&to=you@a.example").send("t")
    assert len(box.mails) == 1


def test_feishus_rush_on_the_hour_is_waited_out(bot_server, clock):
    rush = (200, {"code": 11232, "msg": "frequency limited"})
    bot_server.script = [rush] * 4
    channel(bot_server.url("feishu")).send("t", "x")
    assert bot_server.texts["feishu"] == ["t\n\nx"]
    assert clock.now > 60

    bot_server.script = [rush] * 5
    with pytest.raises(DeliveryError, match="11232"):
        channel(bot_server.url("feishu")).send("t", "x")
