"""Every kind of value that the codec stores."""

from dataclasses import dataclass
from datetime import UTC
from http import HTTPStatus
from pathlib import Path

from hypothesis import strategies as st
from scrapy import Field, Item

from scrapy_nhsa.core.clock import BEIJING


class Product(Item):
    name = Field()


@dataclass(frozen=True, slots=True)
class Price:
    amount: object


_hashable = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.floats(allow_nan=False),
    st.text(st.characters(exclude_categories=["Cs"]), max_size=5),
    st.sampled_from(["$", "v", "\ud800", HTTPStatus.OK, Path("a/b")]),
    st.binary(max_size=5),
    st.datetimes(timezones=st.sampled_from([None, UTC, BEIJING])),
    st.dates(),
    st.times(),
    st.timedeltas(),
    st.decimals(allow_nan=False),
    st.uuids(),
)
values = st.recursive(
    _hashable,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.sets(_hashable, max_size=3),
        st.frozensets(_hashable, max_size=3),
        st.dictionaries(_hashable, inner, max_size=3),
        st.builds(Product, name=inner),
        st.builds(Price, inner),
    ),
    max_leaves=6,
)
