"""Turns the text that a user types into terms, all of which a document must hold."""

import re
from collections.abc import Container
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple, Self

from scrapy_nhsa.archive.fold import (
    fold,
    fold_characters,
    name_token,
    phrase,
    readings,
    unquoted,
)
from scrapy_nhsa.archive.mentions import index_name, is_explainer, number_name, title_name
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.core.errors import NhsaError
from scrapy_nhsa.documents.numbering import spell

MAX_CHARACTERS = 500

# These patterns read folded text, in which most brackets are round and all commas are ASCII.
_WORD = re.compile(r'(?<!\S)"([^"]+)"(?!\S)|((?:《(?:[^《》]|《[^《》]*》)*》|\S)+)')
_OPEN, _CLOSE = "[(<《〈{「『]", "[)>》〉}」』]"
_SPACED_NUMBER = re.compile(rf"{_OPEN} *\d{{4}} *{_CLOSE} *第? *\d+ *号")
_BARE_YEAR = re.compile(r"(?<=[发函规字])(\d{4}) +(?=第?\d+号)")
_NUMBER = re.compile(
    rf"{_OPEN}?(?:([\u4e00-\u9fff]{{2,}}){_OPEN}?|{_OPEN})(\d{{4}})(?:{_CLOSE}|[年 -])?"
    rf"第?0*(\d{{1,6}})号(?:文件?)?{_CLOSE}?"
)
_NUMBER_AFTER_TITLE = re.compile(r"(?<=》)(?=\([^《》]{2,30}号\))")
_LABEL = re.compile(r"(?<!\S)(?:索 *引 *号|发文字号|文号) *: *(?=\S)")
_ORDINAL = "第(?:\\d{1,3}|[零一二三四五六七八九十百]{1,5})[批期届次版条章款]"
ORDINAL = re.compile(_ORDINAL)
_CHINESE = "chineseCountingThousand"
_YEAR = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")
_SEPARATOR = re.compile(
    r"(?<!\d),|,(?!\d)|[;?!。]|" + f"(?={_ORDINAL})|(?<=[\\d一二三四五六七八九十]批)"
)
_END_OF_NUMBER = re.compile(r"(?<=号)([)文件]*)[。.,;、]+(?!\S)")
_ORDER = re.compile(r"第?(\d+)号令")


class QueryError(NhsaError):
    """The search text cannot be searched for."""


class Term(NamedTuple):
    """One word of a search. A document has it if it holds a spelling, or goes by the name."""

    spellings: tuple[str, ...]
    """Folded phrases, the typed one first."""
    name: str = ""
    """The word as a document's name (see `mentions`), if it is a number or a 《title》."""

    @property
    def expression(self) -> str:
        named = [name_token(self.name)] if self.name else []
        return f"({' OR '.join([*map(phrase, self.spellings), *named])})"


@dataclass(frozen=True, slots=True)
class Query:
    """A parsed search."""

    terms: tuple[Term, ...]
    names: tuple[str, ...]
    """The names that the search may stand for. A document that goes by one is ranked first."""

    @classmethod
    def parse(cls, text: str, *, divide: bool = False) -> Self:
        """Spaces divide words, except within double quotes or 《》. Nothing else is an operator.

        With `divide`, commas, semicolons, full stops and the like divide words too, and an
        ordinal such as 第11批 is a word.
        """
        if len(text) > MAX_CHARACTERS:
            raise QueryError(f"a search may have {MAX_CHARACTERS} characters; this has {len(text)}")
        text = _LABEL.sub("", fold_characters(text))
        text = _SPACED_NUMBER.sub(lambda number: number[0].replace(" ", ""), text)
        text = _END_OF_NUMBER.sub(r"\1", _BARE_YEAR.sub(r"\1年", text))
        words = []
        for quoted, bare in _WORD.findall(_NUMBER_AFTER_TITLE.sub(" ", text)):
            pieces = _SEPARATOR.split(bare) if divide and "《" not in bare else []
            words += pieces if any(pieces) else [quoted or bare]
        terms = tuple(map(_term, dict.fromkeys(filter(None, map(fold, words)))))
        if not terms:
            raise QueryError("the search text is empty; give a word to look for, such as 医保")
        whole = fold(text)
        names = {term.name for term in (*terms, _term(whole))} | {title_name(whole)}
        return cls(terms, tuple(sorted(names - {""})))

    def with_synonyms(self, synonyms: Synonyms) -> Self:
        """This query, with each word's other names among its spellings."""

        def widened(term: Term) -> Term:
            others = (other for each in term.spellings for other in synonyms.variants(each))
            return term._replace(spellings=tuple(dict.fromkeys([*term.spellings, *others])))

        terms = tuple(map(widened, self.terms))
        titles = map(title_name, terms[0].spellings if len(terms) == 1 else ())
        return replace(self, terms=terms, names=tuple(sorted({*self.names, *titles} - {""})))

    @property
    def phrases(self) -> list[str]:
        return [spelling for term in self.terms for spelling in term.spellings]

    @property
    def wants_explainer(self) -> bool:
        """Whether the search asks for a 政策解读 rather than for the policy."""
        return is_explainer("", " ".join(self.phrases))

    @property
    def names_a_year(self) -> bool:
        """Whether the search may be for an earlier edition."""
        return bool(_YEAR.search(" ".join(self.phrases)))

    def is_in(self, folded: str, names: Container[str] = ()) -> bool:
        """Whether the query finds a document that has this text and goes by these names."""
        texts = readings(folded)
        return all(
            term.name in names or any(each in text for each in term.spellings for text in texts)
            for term in self.terms
        )

    @property
    def expression(self) -> str:
        """The query in the syntax of FTS5."""
        return " AND ".join(term.expression for term in self.terms)


def _term(word: str) -> Term:
    if number := _NUMBER.fullmatch(word):
        usual = number.expand(r"\1(\2)\3号")
        return Term(tuple(dict.fromkeys([word, usual])), number_name(usual))
    is_title = word.startswith("《") and word.endswith("》")
    name = title_name(word[1:-1]) if is_title else index_name(word)
    name = name or number_name(_ORDER.sub(r"令第\1号", word.removeprefix("(").removesuffix(")")))
    return Term(tuple(dict.fromkeys([*numerals(word), unquoted(word) or word])), name)


def numerals(word: str) -> list[str]:
    """A word, and the same with its ordinals written the other way: 第11批 and 第十一批."""

    def other(ordinal: re.Match[str]) -> str:
        figures = ordinal[0][1:-1]
        number = spell(int(figures), _CHINESE) if figures.isdecimal() else _numbers().get(figures)
        return f"第{number or figures}{ordinal[0][-1]}"

    return [*dict.fromkeys([word, ORDINAL.sub(other, word)])]


@cache
def _numbers() -> dict[str, str]:
    return {spell(number, _CHINESE): str(number) for number in range(1, 1000)}
