"""A table that begins with an entry has no header."""

import pytest

from scrapy_nhsa.archive.rows import find_rows
from tests.support.annexes import xlsx


@pytest.mark.parametrize(
    ("first", "second", "is_header"),
    [
        (["示例编码", "AB00.06.160"], ["示例电话", "AB00.06.200"], False),
        (["示例金额", "第9组"], ["示例电话", "第10组"], False),
        (["疾病", "ICD-10"], ["示例电话", "A01.2"], True),
        (["指标", "2024"], ["示例电话", "1500"], True),
    ],
)
def test_a_first_row_that_is_like_the_second_is_no_header(archive, first, second, is_header):
    archive.add(1, files={"索引.xlsx": xlsx([first, second])})

    (row,) = find_rows(archive.index, "示例电话").rows

    assert (row.header, row.cells) == (first if is_header else ["", ""], second)
