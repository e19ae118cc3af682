"""Reads a drug's name as it is typed, printed on a box or listed, and says if two are one drug.

The box says 盐酸二甲双胍片, where the catalogue has 二甲双胍 and, in another column, 口服常释剂型.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import compress
from typing import Literal, NamedTuple, get_args

from scrapy_nhsa.archive.rows.dosage_forms import FORMS, LONGEST, forms_in
from scrapy_nhsa.archive.rows.values import wording

MAX_NAME = 300
"""Characters of a cell. A longer one is prose."""

_ACIDS = (
    "(?:[二重]?(?:盐|硫|磷|硝|醋|乙|丙|糠|碳|癸|乳|草|氢溴|马来|富马|酒石|琥珀|枸橼|柠檬|苹果|棕榈"
    "|门冬氨|精氨|赖氨|葡萄糖|乳糖|(?:[甲乙苯]|丁二|对?甲苯)磺|苯甲|双羟萘|昔萘)酸)"
)
_ACID = re.compile(f"^(?:{_ACIDS}氢?|苯磺)")
_BASE = re.compile(
    f"(?<![钠钾钙])(?:(?:琥珀酸|磷酸)?二?[钠钾]|[钙镁]|葡胺|叔丁胺|乙醇胺|氨丁三醇|{_ACIDS}盐)$"
)
_INNER = re.compile(r"(?<=..)(?:[钠钾钙](?=..)|/|盐酸|\([\d.%]+\))")
"""What a compound's name may have between its parts, as in 氯沙坦钾氢氯噻嗪."""
_GRADE = re.compile(r"(?<=[一-鿿])\d{4}$")
"""A polymer's weight, as in 聚乙二醇4000."""
_NO_CORES = ("甘油", "果糖")
"""硝酸甘油 is no salt of 甘油."""
_BRACKET = re.compile(r"\(((?:[^()]|\([^()]*\))*)\)$")
_NUMERAL = re.compile(r"(?<![a-z])[ivx]{1,4}型?$")
_QUALIFIER = re.compile(
    r"[^一-鿿]*[一-鿿]?|.*(?:细胞|[方式型菌]|注射|输注|冻干|酵母|蜜炼)|[含预].*"
)
"""What tells a product from its namesakes. Anything else in brackets is another name."""
_STRENGTH = r"\d[\d.]*(?:[mμk]?g|ml|iu|毫克|克|毫升|万?单位)"
_ON_THE_BOX = re.compile(
    rf"\((?:{_STRENGTH}[^()]*|薄膜衣片?|糖衣片?|无蔗?糖型?|[大小水]*蜜丸|浓缩丸|水丸|otc|甙|\d+:\d+|指[^()]*)\)"
    rf"|{_STRENGTH}(?:[:*×x/][^()]*)?$|[®™]|复合包装$|^[\d.]+%|(?<=分子)量"
)
_PREFIXES = ("注射用", "吸入用")

Difference = Literal["salt", "form", "other_name"]


class DrugName(NamedTuple):
    """A drug's name, split into its stem, dosage forms and variant."""

    stem: str
    forms: frozenset[str]
    """Empty if none is given."""
    variant: str
    """Such as `ii` or `30r`."""
    is_alias: bool = False


class Likeness(NamedTuple):
    """How closely a listed name matches a typed one. Unless `is_same`, form or variant differs."""

    is_same: bool
    hows: tuple[Difference, ...]
    lacks_variant: bool = False
    """Whether all fits but that no variant was typed, so that it may well be the same."""


def typed_names(text: str) -> list[DrugName]:
    """The ways to read what a user typed: 冰片 is a drug, and 甘草片 a drug with its form."""
    return [*_readings(_ON_THE_BOX.sub("", wording(text)[:MAX_NAME]))]


@lru_cache(20_000)
def listed_names(cell: str, form_cell: str = "") -> tuple[DrugName, ...]:
    """The products that one row lists. `form_cell` is its 剂型, if it has one."""
    forms = forms_in(wording(form_cell))
    names = []
    for text in map(wording, several(cell)):
        for name in _readings(_ON_THE_BOX.sub("", text)):
            names.append(name._replace(forms=name.forms or forms))
            if forms and not name.forms and len(stem := name.stem.removesuffix("剂")) > 1:
                names.append(name._replace(stem=stem, forms=forms))  # As for 肠内营养剂.
    return tuple(dict.fromkeys(names))


def likeness(typed: list[DrugName], listed: tuple[DrugName, ...]) -> Likeness | None:
    """None if they are different substances. A name with no form stands for all its forms."""
    found = []
    for a in typed:
        is_generic = not (a.variant or any(each.forms and each.stem in a.stem for each in typed))
        for b in listed:
            is_salt = a.stem != b.stem
            if is_salt and b.stem not in cores(a.stem) and a.stem not in cores(b.stem):
                continue
            fits = not a.forms or bool(a.forms & b.forms)
            is_same = fits and (a.variant == b.variant or is_generic)
            flags = is_salt, bool(a.forms) and a.forms != b.forms, a.is_alias or b.is_alias
            hows = tuple(compress(get_args(Difference), flags))
            found.append(Likeness(is_same, hows, fits and not (is_same or a.variant)))
    return min(found, key=lambda x: (not x.is_same, not x.lacks_variant, len(x.hows)), default=None)


def needles(typed: list[DrugName]) -> list[str]:
    """Texts of which every cell that lists the substance holds one."""
    # The cell may have a salt between the parts of a compound, so only their start is sure.
    stems = {core[:2] if len(core) > 3 else core for name in typed for core in cores(name.stem)}
    return sorted(each for each in stems if not any(other in each for other in stems - {each}))


@lru_cache(20_000)
def cores(stem: str) -> frozenset[str]:
    """A substance with and without its salt. Two salts are never taken for each other."""
    without_acid = _ACID.sub("", stem)
    shorter = [without_acid, _BASE.sub("", stem), _BASE.sub("", without_acid), _GRADE.sub("", stem)]
    shorter += [_INNER.sub("", each) for each in (stem, *shorter)]
    return frozenset([stem, *(each for each in shorter if len(each) > 1 and each not in _NO_CORES)])


def several(cell: str) -> Iterator[str]:
    """Divide a cell that lists several names. A space may also be where a line broke."""
    start = depth = 0
    for at, char in enumerate(cell if len(cell) <= MAX_NAME else ""):
        depth += (char in "([（［") - (char in ")]）］")
        done, rest = wording(cell[start:at]), wording(cell[at:])
        if depth or len(done) < 2 or done.endswith("/"):
            continue
        first = _NUMERAL.sub("", done.partition("(")[0])
        is_again = len(first) > 1 and rest.startswith(first)
        is_like = char == " " and (rest[:3] == done[:3] or rest.startswith(_PREFIXES))
        if char in "、；;" or is_again or is_like:
            yield "".join(cell[start:at].split())
            start = at + (char in "、；;")
    if len(cell) <= MAX_NAME and (last := "".join(cell[start:].split())):
        yield last


def _readings(text: str) -> Iterator[DrugName]:
    """Those of a name, and of the forms or other names in brackets after it."""
    head, variant, more_forms, aliases = text, "", [], []
    while (bracket := _BRACKET.search(head)) and bracket.start():
        head, inside = head[: bracket.start()], bracket[1]
        if all(each in FORMS for each in re.split("[、,]", inside)):
            more_forms += re.split("[、,]", inside)
        elif _QUALIFIER.fullmatch(inside):
            variant = inside + variant
        else:
            aliases.append(inside.removeprefix("又称:"))
    names = [_name(stem, forms, variant) for stem, forms in _with_forms(head)]
    yield from names
    for name in names[1:] or names:
        yield from (name._replace(forms=FORMS[form]) for form in more_forms)
    for alias in aliases:
        for name in _readings(alias):
            yield name._replace(is_alias=True)
            if variant and not name.variant:
                yield name._replace(variant=variant, is_alias=True)


def _with_forms(head: str) -> Iterator[tuple[str, frozenset[str]]]:
    """The whole text with no form, and then the rest of it for each form that it may end in."""
    yield head, frozenset()
    numeral = _NUMERAL.search(head)
    text, tail = (head[: numeral.start()], numeral[0]) if numeral else (head, "")
    prefix = next((each for each in _PREFIXES if text.startswith(each)), "")
    text = text.removeprefix(prefix)
    if prefix:
        yield text + tail, FORMS[prefix]
    for length in range(min(LONGEST, len(text) - 2), 0, -1):
        if forms := FORMS.get(prefix + text[-length:]):
            yield text[:-length] + tail, forms


def _name(stem: str, forms: frozenset[str], variant: str) -> DrugName:
    while (mark := _BRACKET.search(stem) or _NUMERAL.search(stem)) and mark.start():
        stem, variant = stem[: mark.start()], mark[0] + variant
    return DrugName(
        re.sub("[-,]|(?<=..)片(?=/)", "", stem), forms, re.sub("[-~,()]|(?<=[ivx])型", "", variant)
    )
