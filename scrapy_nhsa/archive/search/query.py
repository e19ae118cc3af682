"""What a user types, as phrases that a document must all hold."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Self

from scrapy_nhsa.archive.search.fold import fold, fold_characters, phrase
from scrapy_nhsa.core.errors import NhsaError

MAX_CHARACTERS = 500

_WORD = re.compile(r'(?<!\S)"([^"]+)"(?!\S)|(\S+)')
_SPACED_NUMBER = re.compile(r"\( *\d{4} *\) *第? *\d+ *号")
_NUMBER = re.compile(r"([\u4e00-\u9fff]{2,})[(<《〈{]?(\d{4})[)>》〉}年 -]?第?0*(\d{1,6})号")


class QueryError(NhsaError):
    """The search text cannot be searched for."""


@dataclass(frozen=True, slots=True)
class Query:
    terms: tuple[tuple[str, ...], ...]
    """Each term is a folded phrase, followed by its other spellings."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Spaces divide phrases, and double quotes join them. Nothing else is an operator."""
        if len(text) > MAX_CHARACTERS:
            raise QueryError(f"a search may have {MAX_CHARACTERS} characters; this has {len(text)}")
        text = fold_characters(text)
        text = _SPACED_NUMBER.sub(lambda number: number[0].replace(" ", ""), text)
        words = dict.fromkeys(fold(quoted or bare) for quoted, bare in _WORD.findall(text))
        if not any(words):
            raise QueryError("the search text is empty; give a word to look for, such as 医保")
        return cls(tuple(_spellings(word) for word in words if word))

    @property
    def phrases(self) -> list[str]:
        return [spelling for term in self.terms for spelling in term]

    def is_in(self, folded: str) -> bool:
        return all(any(spelling in folded for spelling in term) for term in self.terms)

    @property
    def expression(self) -> str:
        return " AND ".join(f"({' OR '.join(map(phrase, term))})" for term in self.terms)


def _spellings(word: str) -> tuple[str, ...]:
    number = _NUMBER.fullmatch(word)
    usual = number.expand(r"\1(\2)\3号") if number else word
    return (word,) if usual == word else (word, usual)
