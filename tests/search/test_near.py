"""Words as people type them, short names and partial matches."""

import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.search import QueryError
from scrapy_nhsa.archive.search.partial import find_clues
from scrapy_nhsa.archive.search.query import Query
from scrapy_nhsa.archive.search.synonyms import load_synonyms
from scrapy_nhsa.core.errors import SettingError
from tests.search.queries import DOCUMENTS, HELD_OUT, REAL_TITLES, SECOND_HELD_OUT, TUNING
from tests.support import SHARED, needs_shared
from tests.support.storage import options_of


@pytest.fixture
def ids(archive):
    """Archives DOCUMENTS, and gives the id of each by its key."""
    ids = {}
    for number, line in enumerate(DOCUMENTS.strip().splitlines(), 1):
        key, day, issued, title, body = line.split("|")
        facts = {"publish_date": day, "document_number": issued, "index": f"2026-02-{number:05}"}
        column = 105 if "解读" in title else 104
        ids[key] = archive.add(number, column, title=title, content=body, **facts)
    return ids


@pytest.fixture
def real_rows(archive):
    with (SHARED / "nhsa/rows.tsv").open(encoding="utf-8") as lines:
        rows = list(csv.DictReader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))
    for number, row in enumerate(rows):
        facts = {name: row[name] for name in ("title", "index", "document_number", "publish_date")}
        row["id"] = archive.add(number, int(row["column"]), content="略", **facts)
    return rows


def assert_well_ranked(archive, answers):
    """The right document is first for 80% of the searches, and in the top three for 90%."""
    tops = {words: archive.find(words, near=True)[:3] for words in answers}
    not_first = {words: top for words, top in tops.items() if top[:1] != [answers[words]]}
    not_in_three = [words for words, top in tops.items() if answers[words] not in top]
    print(f"Of {len(answers)}, not first: {not_first}; not in the top three: {not_in_three}")
    assert len(not_first) <= 0.2 * len(answers)
    assert len(not_in_three) <= 0.1 * len(answers)


def matches(archive, words, *where, **how):
    hits = archive.index.search(words, *where, near=True, **how).hits
    return [(hit.id, hit.match) for hit in hits]


@pytest.mark.parametrize(
    "queries", [TUNING, HELD_OUT, SECOND_HELD_OUT], ids=["tuning", "held out", "second"]
)
def test_the_right_document_ranks_high(archive, ids, queries):
    assert_well_ranked(archive, {words: ids[key] for words, key in queries})


@needs_shared
def test_the_right_real_title_ranks_high(archive, real_rows):
    answers = {}
    for words, part in REAL_TITLES:
        answers[words] = next(row["id"] for row in real_rows if part in row["title"])
    assert_well_ranked(archive, answers)


def test_words_as_typed_put_the_document_first_without_near_matches(archive, ids):
    typed = [
        *TUNING[:10],
        ("《示例医药代表管理办法》", "代表"),
        ("《国家医保局关于印发〈示例全民医疗保障“十五五”规划〉的通知》", "规划"),
        ("《示例支持创新药高质量发展的若干措施》（示例发〔2025〕16号）", "创新药"),
        ("索引号：２０２６－０２－０００１６", "预立项"),
        ("示例局令6号", "飞检"),
    ]
    assert [archive.find(words)[:1] for words, _ in typed] == [[ids[key]] for _, key in typed]


@needs_shared
def test_every_real_title_number_and_index_finds_its_document_first(archive, real_rows):
    indexes = [row["index"] for row in real_rows]
    for row in real_rows:
        typed = [f"《{row['title']}》", row["title"]]
        typed += [row["index"]] * (indexes.count(row["index"]) == 1)
        if number := row["document_number"]:
            spaced = number.replace("〔", " [").replace("〕", "] 第")
            cornered = number.replace("〔", "「").replace("〕", "」")
            typed += [f"{number}文", f"（{number}）", spaced, cornered]
        for words in typed:
            assert archive.index.search(words, limit=1).hits[0].id == row["id"], words


def test_a_comma_is_part_of_the_phrase_if_a_document_has_it_so(archive):
    apart = archive.add(1, content="结算，然后异地就医。1与200。")
    assert archive.find("异地就医，结算") == [apart]
    assert archive.find("1,200") == []
    together = archive.add(2, content="异地就医，结算。")
    assert archive.find("异地就医，结算") == [together]


def test_quotation_marks_may_be_left_out_and_the_match_is_highlighted(archive):
    id = archive.add(1, content="前言。编制“十五五”规划。")
    (hit,) = archive.index.search("十五五规划").hits
    assert [text for text, is_match in hit.snippets[0].pieces() if is_match] == ["十五五”规划"]
    assert archive.index.matching(archive.store.get(id).document, ["十五五规划"])
    archive.add(1, content="已删除。")
    assert archive.find("十五五规划") == []


def test_near_matches_follow_the_exact_ones_and_only_when_asked(archive):
    partial = archive.add(1, title="甲", content="机构定点。长期护理保险另有规定。")
    synonym = archive.add(2, 105, title="长期护理保险定点办法")
    exact = archive.add(3, title="乙", content="长护险定点")
    archive.add(4, title="丙", content="定期保险")

    assert archive.find("长护险定点") == archive.index.ids("长护险定点") == [exact]
    everything = [(exact, "exact"), (synonym, "synonym"), (partial, "partial")]
    assert matches(archive, "长护险定点") == everything
    assert matches(archive, "长护险定点", Filter(columns=(104,))) == everything[::2]
    page = archive.index.search("长护险定点", near=True, offset=2)
    assert (page.total, page.near) == (3, 2)
    marked = [text for text, is_match in page.hits[0].snippets[0].pieces() if is_match]
    assert marked == ["定点", "长期护理保险"]


@pytest.mark.parametrize("words", ["量子计算机芯片", "示例发〔2026〕99号", "2026-02-09999", "吗"])
def test_what_the_archive_lacks_has_no_near_match(archive, ids, words):
    assert matches(archive, words) == []


def test_a_latin_short_name_is_not_sought_inside_a_word():
    assert load_synonyms().variants("nifedipine") == []
    assert "病种分值付费" in load_synonyms().variants("dip付费")


@pytest.mark.parametrize(
    "data",
    [
        "# 备注\n\n司美, 司美格鲁肽\n集采, 团购\n".encode(),
        "sep=,\r\n司美，司美格鲁肽，\r\n集采、团购\r\n".encode("gbk"),
        "司美\t司美格鲁肽\t\r\n\t\t\r\n集采\t团购\t".encode("utf-16"),
        '"司美";"司美格鲁肽"\n集采 = 团购 # 备注'.encode("utf-8-sig"),
        "司美　司美格鲁肽\n集采 团购".encode(),
        "序号,简称,全称\n1,司美,司美格鲁肽\n2. 集采、团购".encode(),
        "简称,全称,备注\n司美,司美格鲁肽,常用\n集采,团购,常用、口语".encode("gbk"),
    ],
    ids=["plain", "gbk", "excel's text", "quoted", "spaces", "numbered", "remarks"],
)
def test_a_users_names_extend_the_list(tmp_path, data):
    (path := tmp_path / "names.txt").write_bytes(data)
    synonyms = load_synonyms(options_of(NHSA_SYNONYMS=path))
    assert synonyms.variants("司美格鲁肽") == ["司美"]
    assert {"团购", "集中带量采购"} <= {*synonyms.variants("集采")}


@pytest.mark.parametrize(
    ("data", "cause"),
    [(None, "cannot read"), ("甲甲,乙乙\n丙丙".encode(), "line 2 has only one name")],
)
def test_a_bad_file_of_names_is_refused_with_its_cause(tmp_path, data, cause):
    if data:
        (tmp_path / "names.txt").write_bytes(data)
    with pytest.raises(SettingError, match=f"NHSA_SYNONYMS.*{cause}"):
        load_synonyms(options_of(NHSA_SYNONYMS=tmp_path / "names.txt"))


PIECES = [
    "《",
    "》",
    "“",
    "(",
    ")",
    "，",
    " ",
    "集采",
    "医保发",
    "2026",
    "23号",
    "的",
    "文号:",
    "*",
]


def test_any_text_can_be_sought_or_is_refused_as_empty(archive):
    archive.add(1, content="集中带量采购")

    @given(st.lists(st.sampled_from(PIECES) | st.text(max_size=2), max_size=8).map("".join))
    def search(words):
        try:
            clues = find_clues(Query.parse(words), archive.index.synonyms)
        except QueryError as error:
            assert "empty" in str(error)
        else:
            assert clues or all(match != "partial" for _, match in matches(archive, words))
            assert matches(archive, words)[: len(archive.find(words))] == [
                (id, "exact") for id in archive.find(words)
            ]

    search()


def test_a_repeated_near_search_follows_the_archive(archive):
    question, text = "生育津贴发放多久", "生育津贴按月计发。"
    first = archive.add(1, title="生育津贴办法", content=text)
    assert archive.find(question, near=True) == [first]

    archive.add(1, title="其他办法", content=text)
    second = archive.add(2, title="生育津贴细则", content=text)

    assert archive.find(question, near=True)[0] == second
