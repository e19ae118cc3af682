"""Looking drugs up in made-up catalogues and price lists."""

import json
from datetime import date
from types import SimpleNamespace

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrapy_nhsa.archive.drugs import look_up, read_names
from scrapy_nhsa.archive.drugs.catalogues import series_of
from scrapy_nhsa.archive.drugs.tables import has_ended
from scrapy_nhsa.archive.rows.drug_names import likeness, listed_names, needles, typed_names
from scrapy_nhsa.archive.search.cells import bare
from scrapy_nhsa.archive.search.synonyms import Synonyms
from scrapy_nhsa.core.errors import NhsaError
from tests.support.annexes import pdf, xlsx
from tests.support.catalogues import EDITIONS, PRICES, edition
from tests.support.installations import Installation
from tests.support.storage import made_up_document


@pytest.mark.parametrize(
    ("typed", "name", "form", "verdict"),
    [
        ("盐酸二甲双胍片", "二甲双胍", "口服常释剂型", "same"),
        ("盐酸二甲双胍肠溶胶囊 0.25g*48粒", "二甲双胍", "口服常释剂型", "same"),
        ("盐酸二甲双胍缓释片", "二甲双胍", "口服常释剂型", "other"),
        ("二甲双胍缓释片（Ⅱ）", "二甲双胍 二甲双胍Ⅱ", "缓释控释剂型", "same"),
        ("二甲双胍缓释片(III)", "二甲双胍 二甲双胍Ⅱ", "缓释控释剂型", "other"),
        ("二甲双胍", "盐酸二甲双胍缓释片(Ⅲ)", "", "same"),
        ("盐酸二甲双胍缓释片", "盐酸二甲双胍缓释片(Ⅲ)", "", "other"),
        ("二甲双胍", "二甲双胍格列吡嗪", "口服常释剂型", None),
        ("注射用头孢曲松钠", "头孢曲松", "注射剂", "same"),
        ("阿托伐他汀钙片", "阿托伐他汀", "口服常释剂型", "same"),
        ("阿莫西林分散片", "阿莫西林", "口服常释剂型 (不含分散片)", "other"),
        ("碳酸钙咀嚼片", "碳酸钙", "口服常释剂型", "other"),
        ("琥珀酸美托洛尔缓释片", "酒石酸美托洛尔缓释片", "", None),
        ("氯化钾注射液", "氯化钠", "注射剂", None),
        ("硝酸甘油灌肠剂", "甘油", "灌肠剂", None),
        ("门冬氨酸钾镁片", "门冬氨酸钾", "口服常释剂型", None),
        ("注射用头孢哌酮钠舒巴坦钠", "头孢哌酮舒巴坦", "注射剂", "same"),
        ("氯沙坦氢氯噻嗪片", "氯沙坦钾氢氯噻嗪片", "", "same"),
        ("注射用甲泼尼龙琥珀酸钠", "甲泼尼龙", "注射剂", "same"),
        ("注射用醋酸亮丙瑞林微球", "亮丙瑞林", "微球注射剂", "same"),
        ("吸入用布地奈德混悬液", "布地奈德", "吸入剂", "same"),
        ("吸入用布地奈德混悬液", "布地奈德", "口服液体剂", "other"),
        ("脂肪乳注射液(C14~24)", "脂肪乳(C14-24)[指大豆油]", "注射剂", "same"),
        ("连花清瘟颗粒", "连花清瘟片(胶囊、 颗粒)", "", "same"),
        ("连花清瘟口服液", "连花清瘟片(胶囊、 颗粒)", "", "other"),
        ("藿胆滴丸", "藿胆丸(片)", "", "other"),
        ("板蓝根颗粒", "板蓝根", "", "other"),
        ("精氨酸培哚普利片", "培哚普利", "口服常释剂型", "same"),
        ("注射用赖氨酸阿司匹林", "阿司匹林", "口服常释剂型", "other"),
        ("0.9%氯化钠注射液", "氯化钠", "注射剂", "same"),
        ("聚乙二醇4000散", "聚乙二醇", "口服散剂", "same"),
        ("聚乙二醇4000散", "聚乙二醇3350散", "", None),
        ("低分子量肝素钠注射液", "低分子肝素", "注射剂", "same"),
        ("冰片", "冰片", "", "same"),
        ("重组人促红素注射液(CHO细胞)", "人促红素[重组人促红素(CHO细胞)]", "注射剂", "same"),
        ("胰岛素注射液", "精蛋白重组人 胰岛素", "注射剂", None),
        ("阿卡波糖片", "阿卡波糖口服常释剂型", "", "same"),
        ("阿卡波糖片", "阿卡波糖咀嚼片", "片剂", "other"),
    ],
)
def test_a_name_covers_its_salts_and_the_forms_of_its_class(typed, name, form, verdict):
    found = likeness(typed_names(typed), listed_names(name, form))

    assert (found and ("same" if found.is_same else "other")) == verdict


PIECES = st.lists(st.sampled_from([*"甲乙钠片/()、 -Ⅱ", "盐酸", "注射用", "胶囊"]), max_size=7)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(PIECES.map("".join), PIECES.map("".join))
def test_the_index_never_passes_over_a_cell_that_lists_the_drug(typed, cell):
    names = typed_names(typed)

    if likeness(names, listed_names(cell)):
        assert any(needle in bare(cell) for needle in needles(names))


@pytest.mark.parametrize(
    ("title", "series"),
    [
        ("医保局关于印发《国家基本医疗保险、工伤保险和生育保险药品目录（2024年）》的通知", ""),
        (
            "关于印发《国家基本医疗保险药品目录》以及《商业健康保险创新药品目录》（2025年）的通知",
            "",
        ),
        ("2024年国家医保药品目录", ""),
        ("关于印发山西省基本医疗保险药品目录（2023年版）的通知", "山西省"),
        ("关于公布《2025年国家基本医疗保险药品目录调整工作方案》的公告", None),
        ("关于将2019年谈判药品纳入《国家基本医疗保险药品目录》乙类范围的通知", None),
        ("《国家基本医疗保险药品目录（2024年）》政策解读", None),
    ],
)
def test_a_catalogue_is_told_from_the_notices_around_it(title, series):
    def posted_on(site):
        return series_of(SimpleNamespace(site=site, category="", title=title))

    assert posted_on("nhsa") == posted_on("jin") == series


def test_a_province_s_catalogue_is_not_taken_for_the_national_one():
    title = "关于印发《基本医疗保险药品目录（2025年）》的通知"
    assert series_of(SimpleNamespace(site="jin", category="", title=title)) == "jin"


@pytest.fixture
def shelf(archive):
    """Three editions, 104_1 to 104_3, and a price list."""
    for number, year in enumerate(EDITIONS, 1):
        archive.add(number, **edition(year))
    archive.add(4, **PRICES)
    return archive


def statuses(drug):
    return [(each.source.id, each.kind, each.status) for each in drug.listings]


def test_a_drug_has_its_facts_in_each_list_and_a_history(shelf):
    (drug,) = look_up(shelf.index, ["示例替尼片"])

    assert [(each.source.id, each.status, each.in_force) for each in drug.listings] == [
        ("104_3", "listed", True),
        ("104_2", "listed", False),
        ("104_1", "not_listed", False),
    ]
    (facts,) = drug.listings[0].rows
    assert (facts.drug_class, facts.payment, facts.restriction) == ("乙", "60元", "限肺癌。")
    assert (facts.period, facts.row.sheet, facts.row.place) == ("至2026年底", "西药", 4)
    changed, entered = drug.history
    assert (entered.change, entered.id, entered.before) == ("entered", "104_2", "104_1")
    assert [(each.column, each.old, each.new) for each in changed.facts] == [
        ("payment", "70.00元", "60元")
    ]


def test_a_brand_leads_to_its_generic_name_by_a_table_or_by_the_users_names(shelf):
    shelf.index.synonyms = Synonyms([["虚构牌", "示例替尼片"]])

    brand, own, unknown = look_up(shelf.index, ["示例止", "虚构牌", "无名牌"])

    assert (brand.generic_names, brand.brand_rows[0].id) == (["盐酸二甲双胍片"], "104_4")
    assert statuses(brand)[:2] == [
        ("104_4", "procurement", "listed"),
        ("104_3", "catalogue", "listed"),
    ]
    assert [each.price for each in brand.listings[0].rows] == ["中选价格（元） 5.20"]
    assert [each.form for each in brand.listings[1].other_forms] == ["缓释控释剂型"]
    assert [each.change for each in brand.history] == ["first"]
    assert own.listings[0].rows[0].name == "示例替尼片"
    assert (brand.is_known, unknown.is_known) == (True, False)


@pytest.mark.parametrize(
    "more",
    [{"扫描.pdf": pdf(None)}, {"饮片.txt": "示例西林 另行规定".encode()}, {"坏.xlsx": b"PK\3\4"}],
)
def test_not_listed_is_said_only_of_a_catalogue_that_was_read_in_full(shelf, more):
    (drug,) = look_up(shelf.index, ["示例西林胶囊"])
    assert (drug.listings[0].status, drug.history[0].change) == ("not_listed", "left")

    shelf.add(3, **edition(2025, **more))

    (drug,) = look_up(shelf.index, ["示例西林胶囊"])
    assert (drug.listings[0].status, drug.history[0].change) == ("unknown", "first")
    assert [each.attachment for each in drug.listings[0].caveats] == [*more]


@pytest.mark.parametrize(
    ("entry", "typed", "status", "reason"),
    [
        ("抗艾滋病用药", "奈韦拉平片", "unknown", "the group 抗艾滋病用药"),
        ("青蒿素类药物", "注射用青蒿琥酯", "unknown", "the group 青蒿素类药物"),
        ("缓解感冒症状的复方OTC制剂", "酚麻美敏片", "unknown", "the group 缓解感冒"),
        ("某类新药", "西地那非片", "unknown", "the group 某类新药"),
        ("抗艾滋病用药", "西地那非片", "not_listed", ""),
        ("抗艾滋病用药", "示例特罗吸入粉雾剂", "unknown", "示例特罗Ⅰ、示例特罗Ⅱ"),
        ("抗艾滋病用药", "示例特罗吸入粉雾剂(Ⅲ)", "other_forms", ""),
        ("抗艾滋病用药", "示例特罗片", "other_forms", ""),
        ("某类新药", "示例特罗吸入粉雾剂(Ⅱ)", "listed", ""),
    ],
)
def test_a_drug_that_a_row_may_cover_is_not_called_unlisted(archive, entry, typed, status, reason):
    rows = [["药品名称", "剂型", "备注"], [entry, "", "◇"], ["示例特罗Ⅰ 示例特罗Ⅱ", "吸入剂", ""]]
    archive.add(1, title="示例药品目录", files={"目录.xlsx": xlsx(rows)})

    (listing,) = look_up(archive.index, [typed])[0].listings

    assert listing.status == status
    assert [reason in each.reason for each in listing.caveats] == [True] * bool(reason)


def test_a_list_of_drugs_struck_off_or_of_commercial_cover_is_not_the_catalogue(shelf):
    listed = xlsx([["药品名称", "备注"], ["示例西林胶囊", ""]])
    shelf.add(3, **edition(2025, **{"调出药品名单.xlsx": listed, "商保创新药目录.xlsx": listed}))

    (drug,) = look_up(shelf.index, ["示例西林胶囊"])

    assert statuses(drug)[:2] == [
        ("104_3", "catalogue", "not_listed"),
        ("104_3", "other", "listed"),
    ]


def test_a_catalogue_that_lists_two_salts_apart_answers_for_each(archive):
    rows = [["药品名称", "备注"], ["示例酸软胶囊", "限甲病"], ["示例酸葡胺软胶囊", "限乙病"]]
    archive.add(1, title="示例药品目录", files={"目录.xlsx": xlsx(rows)})

    drugs = look_up(archive.index, ["示例酸软胶囊", "示例酸葡胺软胶囊", "复方示例酸软胶囊"])

    assert [[x.restriction for x in each.listings[0].rows] for each in drugs] == [
        ["限甲病"],
        ["限乙病"],
        [],
    ]
    assert drugs[2].similar == ["示例酸软胶囊"]


def test_an_edition_that_is_not_in_effect_yet_leaves_the_last_one_in_force(shelf):
    shelf.add(3, **edition(2025) | {"content": "本通知自2099年1月1日起施行。"})

    (drug,) = look_up(shelf.index, ["示例替尼"])

    assert [each.source.id for each in drug.listings if each.in_force] == ["104_2"]


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("a.txt", "药品名称\r\n1. 甲药片\r\n\r\n2、乙药胶囊（0.5g，薄膜衣）\r\n".encode("gbk")),
        ("a.csv", "甲药片,乙药胶囊（0.5g，薄膜衣）".encode()),
        ("a.xlsx", xlsx([["甲药片"], ["乙药胶囊（0.5g，薄膜衣）"]])),
        (
            "a.xlsx",
            xlsx(
                [
                    ["本院清单"],
                    ["序号", "企业名称", "通用名", "剂型"],
                    [1, "一厂", "甲药", "片"],
                    [2, "二厂", "乙药胶囊（0.5g，薄膜衣）", "胶囊剂"],
                ]
            ),
        ),
    ],
    ids=range(4),
)
def test_a_list_of_names_is_read_as_people_keep_it(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)

    assert read_names(tmp_path / name) == ["甲药片", "乙药胶囊（0.5g，薄膜衣）"]


def test_the_command_prints_a_page_and_json_and_answers_a_list_in_excel(shelf, tmp_path, capsys):
    def run(*arguments):
        Installation(tmp_path).command("drug", *arguments)
        return capsys.readouterr().out

    shown = run("盐酸二甲双胍片")
    assert "Catalogue in force: Listed" in shown and "[目录.xlsx] 西药, row 2" in shown
    assert "class: 甲 | form: 口服常释剂型" in shown and "apart from the salt" in shown
    assert [each["name"] for each in json.loads(run("甲药，乙药", "--json"))] == ["甲药", "乙药"]
    (names := tmp_path / "名单.txt").write_text("示例替尼片\n二甲双胍咀嚼片\n=1+无名", "utf-8")
    run("--list", names, "--output", tmp_path / "答复.xlsx")
    book = openpyxl.load_workbook(tmp_path / "答复.xlsx")
    assert [row[:4] for row in book["现行目录"].values][1:] == [
        ("示例替尼片", "已列入", "示例替尼片", "乙"),
        ("二甲双胍咀嚼片", "仅列入其他剂型", None, None),
        ("=1+无名", "未列入此名称", None, None),
    ]
    assert [row[1] for row in book["调整历史"].values][1:] == ["变更", "调入"]
    (tmp_path / "两列.csv").write_text("甲药,一厂\n乙药,二厂", "utf-8")
    for arguments, cause in [
        ([], "give a drug's name"),
        (["甲" * 101], "may have 100 characters"),
        (["--list", tmp_path / "无.txt"], "cannot read"),
        (["--list", tmp_path / "两列.csv"], "head the one with the names 药品名称"),
        (
            ["--list", tmp_path / "答复.xlsx", "--output", tmp_path / "答复.xlsx"],
            "replace your list",
        ),
    ]:
        with pytest.raises(NhsaError, match=cause):
            run(*arguments)


@pytest.mark.parametrize(
    ("period", "is_over"),
    [
        ("2024年1月1日至 2025年12月31日", True),
        ("2024.1.1-2025.12.31", True),
        ("2024-01-01～2025-12-31", True),
        ("至2025年底", True),
        ("2025年1月1日至2026年1月1日", False),
        ("至2026年1月", False),
        ("至2025年底；至2026年底", False),
        ("2024年1月1日起", False),
        ("2024-01-01", False),
    ],
)
def test_a_period_is_over_after_its_last_day(period, is_over):
    assert has_ended(period, date(2026, 1, 1)) == is_over


def national(**more):
    western = [["药品分类代码", "药品名称"], ["XA01", "示例西林片"], ["ZA", "黄芪片"]]
    agreed = [["药品名称", "协议有效期"], ["示例肽注射液", "2020年1月1日至2021年12月31日"]]
    files = {"1.xlsx": xlsx(western), "2.xlsx": xlsx(agreed), **more}
    return {"title": "2024年国家医保药品目录", "files": files}


def test_a_catalogue_says_which_part_it_lacks(archive):
    def answers():
        drugs = look_up(archive.index, ["黄芪", "当归", "西地那非片"])
        return [(each.listings[0].status, each.listings[0].absent_parts) for each in drugs]

    archive.add(1, **national())
    assert answers() == [(each, ["中药饮片"]) for each in ("listed", "unknown", "not_listed")]

    archive.add(1, **national(**{"3.xlsx": xlsx([["序号", "饮片名称"], [1, "黄芪"]])}))
    assert answers() == [(each, []) for each in ("listed", "not_listed", "not_listed")]


def test_the_command_keeps_to_a_site_and_marks_what_may_mislead(archive, tmp_path, capsys):
    def run(*arguments):
        Installation(tmp_path).command("drug", "示例肽注射液", *arguments)
        return capsys.readouterr().out

    archive.add(1, **national())
    archive.store.put(made_up_document(2, title="基本医疗保险药品目录（2025年）"), spider="jin")

    assert "Not the national catalogue: jin" in run("--site", "jin")
    shown = run("--site", "nhsa")
    assert "jin" not in shown and "period has ended" in shown and "no table of 中药饮片" in shown
    run("--output", tmp_path / "答复.xlsx")
    cells = str([*openpyxl.load_workbook(tmp_path / "答复.xlsx")["现行目录"].values])
    assert all(each in cells for each in ("非国家目录：jin", "有效期已过", "缺少：中药饮片"))
    with pytest.raises(NhsaError, match="no site jim; it has"):
        run("--site", "jim")
