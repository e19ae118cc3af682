"""A made-up drug catalogue, and seeded edits of any catalogue that has its layout."""

import random
import re
from io import BytesIO
from xml.sax.saxutils import escape

import openpyxl

from tests.support.annexes import saved, xlsx
from tests.support.storage import made_up_document

SHEETS = ("西药部分", "协议西药")
FORMS = ("口服常释剂型", "注射剂", "颗粒剂")
ON_BOXES = {
    "口服常释剂型": "片",
    "缓释控释剂型": "缓释胶囊",
    "注射剂": "注射液",
    "口服液体剂": "口服溶液",
    "外用液体剂": "洗剂",
    "软膏剂": "乳膏",
    "滴眼剂": "滴眼液",
    "吸入剂": "气雾剂",
    "口服散剂": "散",
    **{f"{form}剂": form for form in ("颗粒", "栓", "凝胶", "眼膏")},
}
"""For a class of forms, one that a box may name."""
_STEM_NUMERAL_BRACKETS = r"(.+?)([ⅠⅡⅢⅣ]型?)?((?:\((?:[^()]|\([^()]*\))*\)|\[.*\])*)"


def made_up_catalogue(seed=0, drugs=120):
    """As the real one: a title, merged columns, category rows, and several forms of one drug."""
    rng, book = random.Random(seed), openpyxl.Workbook()
    book.remove(book.active)
    syllables = "阿奥贝达格拉利洛美米那诺普瑞沙司他替西唑"
    names = iter(
        rng.sample([a + b + c for a in syllables for b in syllables for c in "林平汀"], 600)
    )
    for title in SHEETS:
        sheet = book.create_sheet(title)
        sheet.append([title])
        sheet.append(["药品分\n类代码", "药品分类", None, "编号", "药品名称", None, "剂型", "备注"])
        for cells in ("A1:H1", "B2:C2", "E2:F2"):
            sheet.merge_cells(cells)
        for number in range(1, drugs + 1):
            if number % 10 == 1:
                sheet.append([f"X{number:03}", None, f"示例分类{number}"])
                sheet.merge_cells(f"C{sheet.max_row}:E{sheet.max_row}")
            name = f"示例{next(names)}"
            for at, form in enumerate(rng.sample(FORMS, rng.choice([1, 1, 2, 3]))):
                note = rng.choice([None, f"限{rng.randint(1, 18)}岁以上\n患者。"])
                serial = f"★({number})" if at else number
                sheet.append([None, None, rng.choice("甲乙"), serial, name, None, form, note])
                sheet.merge_cells(f"E{sheet.max_row}:F{sheet.max_row}")
    return saved(book.save)


def squeezed(value):
    return "".join(str("" if value is None else value).split())


def _respelled(text):
    """Full-width brackets, no line breaks, amounts with no last zero, and dates with hyphens."""
    text = re.sub(r"(?<=\.\d)0(?=元)", "", text.replace("\n", ""))
    text = re.sub(r"(\d{4})年(\d+)月(\d+)日", r"\1-\2-\3", text)
    return text.replace("(", "（").replace(")", "）")


class Catalogue:
    """A workbook as openpyxl reads it, which shares no code with the product's reader."""

    def __init__(self, data):
        book = openpyxl.load_workbook(BytesIO(data), read_only=True)
        self.sheets = {sheet.title: [[*row] for row in sheet.values] for sheet in book}

    def column(self, sheet, heading):
        return [*map(squeezed, self.sheets[sheet][1])].index(heading)

    def drugs(self):
        """The sheet, row and name of each drug."""
        return [
            (sheet, row, squeezed(row[self.column(sheet, "药品名称")]))
            for sheet, rows in self.sheets.items()
            for row in rows[2:]
            if not row[0] and row[self.column(sheet, "编号")]
        ]

    def scan(self, word):
        """The sheet and the filled cells of each row that holds a word."""
        return [
            (sheet, "".join(map(squeezed, row)))
            for sheet, rows in self.sheets.items()
            for row in rows
            if any(word in squeezed(cell) for cell in row if cell)
        ]

    def names_on_boxes(self):
        """Each drug's first name with a form appended, and the sheet and number of its row."""
        numbers = {id(row): n for rows in self.sheets.values() for n, row in enumerate(rows, 1)}
        names = []
        for sheet, row, _ in self.drugs():
            cell = row[self.column(sheet, "药品名称")].strip()
            others = rf"\s+(?!注射液)(?={re.escape(cell[:2])}|注射用)|、(?![^(（]*[)）])"
            name, form = squeezed(re.split(others, cell)[0]), ""
            if "剂型" in map(squeezed, self.sheets[sheet][1]):
                form = squeezed(row[self.column(sheet, "剂型")]).partition("(")[0]
            form = ON_BOXES.get(form, form)
            stem, numeral, rest = re.fullmatch(_STEM_NUMERAL_BRACKETS, name).groups("")
            if not stem.endswith(form):
                name = stem + form + f"({numeral})" * bool(numeral) + rest
            names.append((name, (sheet, numbers[id(row)])))
        return names

    def tables(self):
        """Each sheet's title, and its rows with one column for each heading."""
        for sheet, (title, header, *rows) in self.sheets.items():
            edges = [at for at, heading in enumerate(header) if heading]
            parts = [*map(slice, edges, [*edges[1:], None])]
            rows = [
                [next(filter(squeezed, row[part]), None) for part in parts]
                for row in (header, *rows)
            ]
            yield sheet, title[0], [row for row in rows if any(row)]

    def saved_otherwise(self):
        """With the columns reversed, other numbering, no merged cells, and other spellings."""
        book = openpyxl.Workbook(write_only=True)
        for name, title, (header, *rows) in self.tables():
            sheet, serial = book.create_sheet(name), [*map(squeezed, header)].index("编号")
            sheet.append([title])
            sheet.append(header[::-1])
            for number, row in enumerate(rows, 1):
                row = [_respelled(cell) if isinstance(cell, str) else cell for cell in row]
                row[serial] = row[serial] and f"{number:04}"
                sheet.append(row[::-1])
        return saved(book.save)

    def printed(self):
        """A PDF of ruled tables whose cells wrap, with the header on each of its many pages."""
        from reportlab.lib.styles import ParagraphStyle
        from reportlab.pdfbase import cidfonts, pdfmetrics
        from reportlab.platypus import LongTable, PageBreak, Paragraph, SimpleDocTemplate

        pdfmetrics.registerFont(cidfonts.UnicodeCIDFont("STSong-Light"))
        style = ParagraphStyle("cell", fontName="STSong-Light", fontSize=9, wordWrap="CJK")
        story = []
        for _, title, rows in self.tables():
            cells = [[Paragraph(escape(str(cell or "")), style) for cell in row] for row in rows]
            widths = [170 if squeezed(each) in ("医保支付标准", "备注") else 80 for each in rows[0]]
            grid = [("GRID", (0, 0), (-1, -1), 0.5, "black")]
            story += [Paragraph(title, style), LongTable(cells, widths, style=grid, repeatRows=1)]
            story.append(PageBreak())
        return saved(lambda out: SimpleDocTemplate(out, pagesize=(842, 842)).build(story))

    def edit(self, seed, each):
        """Add, remove and change `each` drugs, move as many, and renumber all. Lists the edits."""
        rng, edits = random.Random(seed), []
        for at, (sheet, row, name) in enumerate(rng.sample(self.drugs(), 4 * each)):
            rows, note = self.sheets[sheet], self.column(sheet, "备注")
            if at % 4 == 0:
                added = [*row]
                added[self.column(sheet, "药品名称")] = f"虚构新药{at}号"
                rows.insert(rng.randint(2, len(rows)), added)
                edits.append(("added", sheet, f"虚构新药{at}号", []))
            elif at % 4 == 1:
                rows.remove(row)
                edits.append(("removed", sheet, name, []))
            elif at % 4 == 2:
                edits.append(
                    ("changed", sheet, name, [("备注", squeezed(row[note]), f"限{at}岁。")])
                )
                row[note] = f"限{at}岁。"
            else:
                rows.remove(row)
                rows.insert(rng.randint(2, len(rows)), row)
        for number, (sheet, row, _) in enumerate(self.drugs(), 7):
            row[self.column(sheet, "编号")] = number
        return edits

    def save(self):
        """Without merged cells, as after a trip through another program."""
        book = openpyxl.Workbook(write_only=True)
        for title, rows in self.sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        return saved(book.save)


_KEPT = [["甲", "二甲双胍", "口服常释剂型"], ["乙", "二甲双胍", "缓释控释剂型"]]
_STRUCK_OFF = ["甲", "示例西林", "口服常释剂型"]
EDITIONS = {
    2023: [*_KEPT, _STRUCK_OFF],
    2024: [*_KEPT, ["乙", "示例替尼片", None, "70.00元", "限肺癌。", "至2026年底"], _STRUCK_OFF],
    2025: [*_KEPT, ["乙", "示例替尼片", None, "60元", "限肺癌。", "至2026年底"]],
}
PRICES = {
    "title": "关于公布示例药品集中采购中选结果的通知",
    "publish_date": "2025-12-30",
    "files": {
        "中选结果.xlsx": xlsx(
            [
                ["药品通用名", "商品名", "规格", "生产企业", "中选价格（元）"],
                ["盐酸二甲双胍片", "示例止", "0.5g*20片", "示例一厂", "5.20"],
                ["盐酸二甲双胍缓释片", None, "0.5g*30片", "示例二厂", "7.80"],
            ]
        )
    },
}


def add_provincial(archive):
    """A catalogue of the site `sheng`, with a period that has ended."""
    rows = [
        ["药品名称", "剂型", "协议有效期"],
        ["示例替尼片", None, "2020年1月1日至2021年12月31日"],
    ]
    file = archive.files.save("sheng_1", xlsx(rows), url="http://127.0.0.1/1", name="省目录.xlsx")
    title = "关于印发《示例省药品目录（2025年）》的通知"
    document = made_up_document(1, id="sheng_1", title=title, attachments=[file])
    archive.store.put(document, spider="sheng")


def edition(year, **more_files):
    """The fields of a small made-up catalogue's notice."""
    header = ["药品分类", "药品名称", "剂型", "医保支付标准", "备注", "协议有效期"]
    return {
        "title": f"关于印发《示例药品目录（{year}年）》的通知",
        "publish_date": f"{year}-11-28",
        "files": {"目录.xlsx": xlsx([header, *EDITIONS[year]]), **more_files},
    }
