import time

import jwt
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.tasks.vault import SealError, Vault
from tests.support.storage import options_of

VAULT = Vault(["the first made-up key"])
JWT_SECRET = "made-up secret of thirty-two characters"
values = st.recursive(
    st.none() | st.integers() | st.text(),
    lambda part: st.lists(part) | st.dictionaries(st.sampled_from(["a", "token", "Cookie"]), part),
    max_leaves=8,
)


@given(values)
def test_metadata_comes_back_as_it_was(metadata):
    assert VAULT.open_named(VAULT.seal_named(metadata)) == metadata


def test_only_values_with_secret_names_are_sealed():
    given = {"order": 7, "headers": [{"Authorization": "hunter2", "X-Api-Key": "hunter2"}]}
    sealed = VAULT.seal_named(given)
    assert sealed["order"] == 7
    assert "hunter2" not in str(sealed)


def test_another_key_cannot_open_a_secret_but_an_old_one_can():
    sealed = VAULT.seal("hunter2")
    with pytest.raises(SealError, match="NHSA_SECRET_KEY"):
        Vault(["the second made-up key"]).open(sealed)
    assert Vault(["the second made-up key", "the first made-up key"]).open(sealed) == "hunter2"


def test_processes_that_share_a_data_folder_share_a_key(tmp_path):
    first, second = (Vault.from_options(options_of(NHSA_DATA_DIR=tmp_path)) for _ in range(2))
    assert second.open(first.seal("hunter2")) == "hunter2"
    assert second.verify_jwt(first.issue_jwt("go-1", 60)) == "go-1"


@pytest.mark.parametrize("name", ["NHSA_SECRET_KEY", "NHSA_JWT_SECRET"])
def test_a_short_key_is_refused_without_being_shown(name, tmp_path):
    with pytest.raises(SettingError, match=name) as refusal:
        Vault.from_options(options_of(NHSA_DATA_DIR=tmp_path, **{name: "hunter2"}))
    assert "hunter2" not in str(refusal.value)


def test_only_a_signed_jwt_with_a_future_expiry_counts():
    vault, later = Vault(["the first made-up key"], JWT_SECRET), time.time() + 600
    assert vault.verify_jwt(jwt.encode({"sub": "go-1", "exp": later}, JWT_SECRET)) == "go-1"
    refused = [
        jwt.encode({"sub": "go-1"}, JWT_SECRET),
        jwt.encode({"exp": 1}, JWT_SECRET),
        jwt.encode({"exp": later}, JWT_SECRET + "!"),
        jwt.encode({"exp": later}, None, "none"),
        "not.a.jwt",
        "\udc80",
    ]
    assert [vault.verify_jwt(token) for token in refused] == [None] * len(refused)
