"""Every list here is made up, and none of its addresses is contacted."""

import json
from contextlib import suppress
from urllib.parse import unquote, urlsplit

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.proxies import Proxy
from scrapy_nhsa.proxies.errors import ProxyListError
from scrapy_nhsa.proxies.lists import MAX_BYTES, MAX_ENTRIES, decode, read_list

A, B = "192.0.2.1:8080", "192.0.2.2:3128"
LOGINS = [f"ann:pw@{A}", f"bob:pw@{B}"]


def members(text):
    listing = read_list(text)
    assert listing.problems == []
    return [proxy.member for proxy in listing.proxies]


@pytest.mark.parametrize(
    "text",
    [
        *(f"{A}{between}{B}" for between in ("\n", "\r\n", "\r", "\r\r\n", " ", "|", ",", "; ")),
        f"# 国内\n\n  http://{A}/  # fast\n// old\nHTTP://{B}\t\n",
        f"{A},北京市|{B},New York,US",
        f"{A},300 {B},298",
        f"{A} 北京\n{B}，上海",
        "192.0.2.1：8080\n１９２．０．２．２： ３１２８\u200b\u3000",
        f"\"{A}\",\n'{B}',",
        "192.0.2.1,8080\n192.0.2.2\t3128",
        "192.0.2.1 8080\n192.0.2.2;3128;;",
        "Proxy list\n\nIP Address;Port;Type\n192.0.2.1;8080.0;HTTPS\n;;\n192.0.2.2;3,128;http\n",
        "sep=,\n#,端口,IP地址\n1,8080,192.0.2.1\n2,3128,192.0.2.2",
        f"proxy\n{A}\n{B},北京",
        f"{A}、{B}",
        f"{A}<br>{B}</br>",
        f"{A},2026-01-01 10:00:00\n{B} 2026/1/1 9:30",
        "ip,port,proxy,server\n192.0.2.1,8080,yes,\n192.0.2.2,3128,,squid",
        f"{A},HTTP,SOCKS5\n{B},https",
        "ip,port,user,pass\n192.0.2.1,8080,N/A,N/A\n192.0.2.2,3128,-,-,",
        "ip,port,city\n192.0.2.1,8080,New York, US\n192.0.2.2,3128,",
        json.dumps({"Code": 0, "RESULT": [{"IP": "192.0.2.1", "Port": 8080}, ["192.0.2.2", 3128]]}),
        "IP   PORT\n192.0.2.1  8080\n192.0.2.2  3128",
        'ip,port,note\n192.0.2.1,8080,"two\nlines"\n192.0.2.2,3128,"never closed',
        f"```json\n// from the vendor\n{json.dumps([A, B])}\n```",
        json.dumps([A, B]),
        '{"ip": "192.0.2.1", "port": 8080}\n\n{"ip": "192.0.2.2", "port": 3128}\n',
        json.dumps({"code": 0, "data": {"count": 2, "proxy_list": [f"{A},300", B]}}),
        json.dumps(
            {
                "code": 200,
                "data": [
                    {"ip": "192.0.2.1", "port": 8080, "expire_time": "2026-01-01 00:00:00"},
                    {"ip": "192.0.2.2", "port": "3128", "realIp": "198.51.100.1", "during": 2},
                ],
            }
        ),
        json.dumps(
            {"code": "SUCCESS", "data": [{"proxy_ip": "198.51.100.1", "server": s} for s in (A, B)]}
        ),
        "<table><tr><td>Menu</td></tr></table><table><thead><tr><th>IP</th><th>PORT</th></thead>"
        "<tr><td> 192.0.2.1</td><td><b>8080</b></td><tr><td>192.0.2.2</td><td>3128</td></table>",
        f"<table><tr><td>192.0.2.1<td>8080<td>CN<tr><td>{B}<td>US</table>",
        f"<html><body>{A}<br>{B}<br></body></html>",
    ],
)
def test_each_form_gives_the_clean_list(text):
    assert members(text) == [A, B]


@pytest.mark.parametrize(
    "text",
    [
        *(between.join(LOGINS) for between in ("\n", "|", " ", ",")),
        f"http://ann:pw@{A},北京\nbob：pw＠{B},300",
        f"{A}:ann:pw\nbob:pw:{B}",
        f"{A}:ann:pw|{B}:bob:pw",
        f"{A}@ann:pw\n192.0.2.2,3128,bob,pw",
        "ip,port,user,pass,country,city,asn\n192.0.2.1,8080,ann,pw,CN,,1\n192.0.2.2,3128,bob,pw,,,",
        "IP,端口,账户,口令\n192.0.2.1,8080,ann,pw\n192.0.2.2,3128,bob,pw",
        f"代理\t用户名\t密码\n{A}\tann\tpw\n{B}\tbob\tpw",
        json.dumps(
            {
                "next": None,
                "results": [
                    {
                        "proxy_address": "192.0.2.1",
                        "port": 8080,
                        "username": "ann",
                        "password": "pw",
                    },
                    {"ip": "192.0.2.2", "port": 3128, "user": "bob", "pass": "pw", "expire": ""},
                ],
            }
        ),
        json.dumps({"code": "0", "msg": LOGINS}),
    ],
)
def test_each_form_keeps_its_logins(text):
    assert members(text) == LOGINS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "gbk"])
def test_encodings(encoding):
    text = "地址，端口，用户名，密码\r\n192.0.2.1，8080，张三，密码\r\n"
    assert read_list(decode(text.encode(encoding))).proxies == [
        Proxy("192.0.2.1", 8080, "张三", "密码")
    ]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_utf_16_without_its_mark_is_read_if_ascii_and_else_refused(encoding):
    assert decode("192.0.2.1:8080\r\n".encode(encoding)) == "192.0.2.1:8080\r\n"
    with pytest.raises(ProxyListError, match="save it as UTF-8"):
        decode("地址，端口\r\n192.0.2.1，8080\r\n".encode(encoding))


@pytest.mark.parametrize(
    ("line", "password"),
    [
        (f"{A}:ann:p@ss:1", "p@ss:1"),
        (f"{A}:ann:a%41#,|;b", "a%41#,|;b"),
        (f"ann:p@ss,|/?#@{A}", "p@ss,|/?#"),
        (f"ann:123,x@{A}", "123,x"),
        (f"http://ann:p%40ss@{A}", "p@ss"),
        (f"ann:100%ff@{A}", "100%ff"),
        (f"ann:1234:{A}", "1234"),
        (f"{A}:ann:socks5", "socks5"),
        (f"proxy\n{A}:ann:p,w", "p,w"),
        ('host,port,user,password\n192.0.2.1,8080,ann,"a,""b"" #%41"', 'a,"b" #%41'),
    ],
)
def test_awkward_passwords(line, password):
    listing = read_list(line)
    assert (listing.proxies, listing.problems) == ([Proxy("192.0.2.1", 8080, "ann", password)], [])


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("socks5://ann:s3cret@192.0.2.9:1080", "socks5 proxies are not supported"),
        ("socks5h://192.0.2.9:1080", "socks5h proxies are not supported"),
        ("192.0.2.9:1080,SOCKS5", "socks5 proxies are not supported"),
        ("socks4 192.0.2.9:1080", "socks4 proxies are not supported"),
        ("192.0.2.9,1080,socks5,CN", "socks5 proxies are not supported"),
        ("192.0.2.9,80,CN,Beijing", "name them in a first line"),
        ("192.0.2.9\t80\t高匿\tHTTP", "name them in a first line"),
        ("192.0.2.9,80,ann,s3cret,CN", "name them in a first line"),
        ("https://192.0.2.9:443", "https:// proxies"),
        ("ann:s3cret@192.0.2.9:99999", "port"),
        ("192.0.2.9:0:ann:s3cret", "port"),
        ("192.0.2.999:80", "host"),
        ("192.0.2.9", "not host:port"),
        ("192.0.2.9:80:s3cret", "not host:port"),
        ("Updated 12:30", "host"),
        ("余额不足", "not host:port"),
        ("192.0.2.9:,300", "port"),
        ("j.doe:1234:gateway.test:80", "two ways"),
        ("gateway.test:80@ann:1234", "two ways"),
        ("x" * 5000, "longer than"),
    ],
)
def test_a_bad_line_is_numbered_and_costs_only_itself(line, problem):
    listing = read_list(f"{A}\r\n\r\n{line}\r\n{B}")
    assert [proxy.member for proxy in listing.proxies] == [A, B]
    assert listing.problems[-1].startswith("line 3: ") and problem in listing.problems[-1]
    assert "s3cret" not in str(listing.problems)


@pytest.mark.parametrize(
    ("line", "host"),
    [
        (f"j.doe:1234:{A}", "192.0.2.1"),
        (f"j.doe:1234@{A}", "192.0.2.1"),
        (f"{A}:j.doe:1234", "192.0.2.1"),
        (f"{A}@j.doe:1234", "192.0.2.1"),
        ("j.doe:1234@gateway.test:8080", "gateway.test"),
        ("http://j.doe:1234@gateway:8080", "gateway"),
    ],
)
def test_a_login_that_looks_like_an_address_is_not_taken_for_one(line, host):
    assert read_list(line).proxies == [Proxy(host, 8080, "j.doe", "1234")]


def test_a_password_cut_by_the_delimiter_is_reported():
    listing = read_list("ip,port,user,pass\n192.0.2.1,8080,ann,pw\n192.0.2.9,80,bob,s3,cret")
    assert [proxy.member for proxy in listing.proxies] == LOGINS[:1]
    assert listing.problems[0].startswith("line 3: it has more cells than the header")


def test_a_bad_record_is_numbered():
    listing = read_list("ip,port,protocol\n192.0.2.9,1080,SOCKS5\n192.0.2.1,8080,http\n,80,http")
    assert listing.proxies == [Proxy.parse(A)]
    assert listing.problems == [
        "line 2: socks5 proxies are not supported by Scrapy's download handler",
        "line 4: no host",
    ]
    assert [p[:7] for p in read_list(json.dumps([A, 7, {"ip": "192.0.2.9"}])).problems] == [
        "entry 2",
        "entry 3",
    ]


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        ('{"code": -104, "msg": "订单过期", "data": ""}'.encode(), "-104 '订单过期'"),
        (b'{"code": "BALANCE", "message": "top up", "data": []}', "top up"),
        (b'{"weather": "fine"}', "no list of proxies"),
        (b'["192.0.2.1:8080", ', "not valid JSON"),
        (b'{"data": [],}\n', "not valid JSON"),
        (b"[" * 100_000, "nested too deeply"),
        (b"<html><body>Please sign in</body></html>", "no table of proxies"),
        (b"PK\x03\x04", "save it as CSV"),
        (b" " * (MAX_BYTES + 1), "larger than 16 MiB"),
        (b"[" + b"0," * MAX_ENTRIES + b"0]", "more than 200,000 entries"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_list_names_the_cause(data, problem):
    with pytest.raises(ProxyListError, match=problem):
        read_list(decode(data))


def test_names_ipv6_and_keys():
    text = "[2001:DB8::1]:80\nGate.Example.test:7000\nsquid:3128\nhttp://KEY:@gate.example.test:1"
    assert [str(proxy) for proxy in read_list(text).proxies] == [
        "[2001:db8::1]:80",
        "gate.example.test:7000",
        "squid:3128",
        "***@gate.example.test:1",
    ]


printable = st.text(st.characters(categories=("L", "N", "P", "S"), include_characters=" "))


@given(printable.filter(lambda name: ":" not in name), printable)
def test_a_member_is_a_url_and_a_line_with_the_same_login(username, password):
    proxy = Proxy("192.0.2.1", 8080, username, password)
    url = urlsplit(f"http://{proxy.member}")
    assert (unquote(url.username or ""), unquote(url.password or "")) == (username, password)
    assert Proxy.from_member(proxy.member) == proxy
    assert read_list(proxy.member).proxies == [proxy]


@given(
    st.binary()
    | st.text('192.0:@,|;"[]{}<>/# \r\nip端\ud800').map(lambda s: s.encode(errors="replace"))
)
def test_any_input_gives_proxies_or_a_list_error(data):
    with suppress(ProxyListError):
        for proxy in read_list(decode(data)).proxies:
            assert Proxy.from_member(proxy.member) == proxy
