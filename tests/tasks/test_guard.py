"""The guard's verdicts. These are pure functions: nothing here looks a name up or connects."""

from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.tasks.guard import Guard, RefusedError, is_public
from scrapy_nhsa.tasks.urls import clean_url, endpoint, split_login
from tests.support.storage import options_of

PRIVATE = ["0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16"]
PRIVATE += ["172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3"]
private_v4 = st.sampled_from(PRIVATE).flatmap(lambda net: st.ip_addresses(network=net))


@given(private_v4)
def test_no_spelling_of_a_private_address_passes(address):
    number = int(address)
    hosts = [
        address,
        f"{address}.",
        number,
        hex(number),
        ".".join(f"0{byte:o}" for byte in address.packed),
        f"{address.packed[0]}.{number & 0xFFFFFF}",
        f"[::ffff:{address}]",
        f"[64:ff9b::{address}]",
        f"[::{address}]",
        f"[{IPv6Address(0x2002 << 112 | number << 80)}]",
        f"example.com@{address}",
    ]
    for host in hosts:
        with pytest.raises(RefusedError, match="NHSA_TASK_ALLOW_HOSTS"):
            Guard().check(f"http://{host}:8080/")


@pytest.mark.parametrize(
    "host", ["localhost", "LocalHost.", "a.localhost", "[::1]", "[::]", "[fe80::1]", "[fd00::1]"]
)
def test_local_names_and_ipv6_ranges_are_refused(host):
    with pytest.raises(RefusedError):
        Guard().check(f"https://{host}/")


def test_public_addresses_pass_and_names_wait_for_their_look_up():
    assert is_public(ip_address("93.184.216.34"))
    assert is_public(ip_address("2606:2800:220:1::1"))
    assert is_public(ip_address("64:ff9b::93.184.216.34"))
    assert Guard().check("http://intranet.example/") is None


def test_only_the_permitted_addresses_of_a_name_are_used():
    public, private = ip_address("93.184.216.34"), ip_address("10.0.0.1")
    assert Guard().permitted("mixed.example", 80, [private, public]) == [public]


@pytest.mark.parametrize(
    ("rule", "host", "port", "allowed"),
    [
        ("10.0.0.1", "wiki.example", 80, True),
        ("10.0.0.2", "wiki.example", 80, False),
        ("10.0.0.0/8", "wiki.example", 80, True),
        ("Wiki.Example", "wiki.example.", 80, True),
        ("wiki.example", "evil-wiki.example", 80, False),
        ("wiki.example", "a.wiki.example", 80, False),
        ("*.example", "a.wiki.example", 80, True),
        ("wiki.example:8080", "wiki.example", 8080, True),
        ("wiki.example:8080", "wiki.example", 6379, False),
        ("10.0.0.1:8080", "10.0.0.1", 6379, False),
        ("::1", "wiki.example", 80, False),
        ("内网.example", "xn--v6q792i.example", 80, True),
    ],
)
def test_the_allow_list(rule, host, port, allowed):
    private, public = IPv4Address("10.0.0.1"), IPv4Address("93.184.216.34")
    assert (private in Guard([rule]).permitted(host, port, [private, public])) is allowed


def test_an_ipv6_rule_may_have_a_port():
    loopback = ip_network("::1")[0]
    assert Guard(["[::1]:8000"]).permitted("::1", 8000, [loopback]) == [loopback]


@pytest.mark.parametrize("rule", ["http://wiki.example", "*", "a b", "10.0.0.0/99"])
def test_a_bad_rule_names_the_setting(rule):
    with pytest.raises(SettingError, match="NHSA_TASK_ALLOW_HOSTS"):
        Guard.from_options(options_of(NHSA_TASK_ALLOW_HOSTS=rule))


@given(st.text() | st.text("ab1.:/@[]%\\#? 中。", max_size=12).map("http://".__add__))
def test_a_url_is_refused_with_a_reason_or_scrapy_agrees_on_its_host(text):
    from scrapy import Request

    try:
        url = clean_url(text)
    except ValueError as error:
        assert "URL" in str(error)
    else:
        assert endpoint(Request(split_login(url)[0]).url) == endpoint(url)


def test_a_login_is_taken_off_the_url():
    assert split_login("http://a:p%40ss@h.example/x@y") == ("http://h.example/x@y", "a:p@ss")
    assert split_login("http://h.example/x@y") == ("http://h.example/x@y", None)
