"""What a table's columns are for: which only number the rows, and which name them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from scrapy_nhsa.archive.rows.values import wording

# These patterns read `wording`, which has ASCII brackets, lower case and no spaces.
SERIAL_HEADING = re.compile(r"(?:[总原新]|药品|目录)?(?:序号?|编号|序列号?|顺序号|行号)|no\.?|#")
CODE_HEADING = re.compile("[代编]码|编号|代号|标识符|code")
VARIANT_HEADING = re.compile("剂型|规格|型号|包装|企业|厂家|持有人|地区|省份|名称")
"""Columns that tell apart the rows of one name."""
NAME_HEADINGS = (
    re.compile("通用名|药品名|(?<![商分])品名|品种(?![序编代])|(?:项目|产品|耗材|病种|饮片)名称"),
    re.compile("(?<!企业|单位|分类|类别)名称|姓名|标题|name"),
    re.compile("名称"),
)
"""The first of these that a heading has marks the column of names."""
_FORM_HEADING = re.compile(r"(?<![及和与/、])剂型(?:名称)?$")
_FIGURES = re.compile(r"[\d.,%/¥元-]*")
_SERIAL = re.compile(r"[★☆*]?\(?(?:(\d{1,6})(?:[.-]\d{1,3})*|[一二三四五六七八九十]+)\)?[.、]?")
_CODE = re.compile(r"[a-z]+[-.]?\d[a-z\d.+*/-]*|\d{8,}[a-z\d-]*")
SAMPLE = 200
"""How many of a column's cells show what kind it is."""

Rows = Sequence[Sequence[str]]


@dataclass(frozen=True, slots=True)
class Columns:
    """The roles of a table's columns: data, codes, dosage form and name."""

    headings: list[str]
    """The `wording` of each."""
    data: list[int]
    """The places of all but the serial numbers."""
    codes: list[int]
    form: int | None
    """The 剂型."""
    name: int | None
    """None if there are only figures and codes."""
    is_name_guessed: bool
    """Whether no heading says which column has the names."""

    @classmethod
    def of(cls, header: Sequence[str], rows: Rows) -> Self:
        headings = [*map(wording, header)]
        filled = [[row[at] for row in rows if row[at]] for at in range(len(header))]
        samples = [[*map(wording, cells[:SAMPLE])] for cells in filled]
        data = [at for at, each in enumerate(headings) if not _is_serial(each, at, samples[at])]
        codes = [at for at in data if _is_code(headings[at], samples[at])]
        form = next((at for at in data if _FORM_HEADING.search(headings[at])), None)
        others = [at for at in data if at not in (*codes, form) and filled[at]]
        named = (
            max(found, key=lambda at: len({*filled[at]}))
            for pattern in NAME_HEADINGS
            if (found := [at for at in others if pattern.search(headings[at])])
        )
        if (name := next(named, None)) is not None:
            return cls(headings, data, codes, form, name, False)
        texts = [at for at in others if not _mostly(_FIGURES, samples[at])]
        most = max((len({*filled[at]}) for at in texts), default=0)
        name = next((at for at in texts if 2 * len({*filled[at]}) >= most), None)
        return cls(headings, data, codes, form, name, True)


def _mostly(pattern: re.Pattern[str], cells: list[str]) -> bool:
    return 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) > len(cells)


def _is_serial(heading: str, place: int, cells: list[str]) -> bool:
    """Whether a column only numbers the rows. A 编号 of large, scattered numbers is a code."""
    heading = heading.rpartition("/")[2]
    if not _mostly(_SERIAL, cells):
        return False
    numbers = {int(found[1]) for cell in cells if (found := _SERIAL.fullmatch(cell)) and found[1]}
    in_runs = sum(not numbers.isdisjoint((each - 1, each + 1)) for each in numbers)
    if SERIAL_HEADING.fullmatch(heading):
        return "编号" not in heading or 2 * in_runs >= len(numbers) or min(numbers) < 100
    if heading:
        return heading.endswith("号") and in_runs == len(numbers) > 1
    counted = [int(each) for each in cells if each.isdecimal() and len(each) < 7]
    return (
        not place and bool(counted) and counted == [*range(counted[0], counted[0] + len(counted))]
    )


def _is_code(heading: str, cells: list[str]) -> bool:
    if CODE_HEADING.search(heading):
        return not heading.endswith(("名称", "含义", "说明"))
    return _mostly(_CODE, cells) and not (
        VARIANT_HEADING.search(heading) or re.search("价|额|费|量|数|日|期|电话", heading)
    )
