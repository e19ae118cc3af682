"""The demo's documents. All are made up, and each says so in its title and its text."""

import io
import struct
import zipfile
import zlib
from dataclasses import dataclass
from datetime import date
from html import escape

COLUMNS = {104: "政策法规", 105: "政策解读", 109: "通知公告", 110: "建议提案"}
NAMES = COLUMNS | {14: "医保动态", 113: "征求意见", 900: "演示专栏"}
"""Of the columns that a demo site may have; the first four it always has."""
DOWNLOAD = "/module/download/downfile.jsp?classid=0&filename="
DISCLAIMER = "本文为演示而虚构，不是任何机关的文件。"

_TOPICS = (
    ("异地就医直接结算", "参保人员在外地住院，可以凭医保码直接结算。"),
    ("药品集中带量采购", "集采中选药品的货款，由医保基金按月结清。"),
    ("长期护理保险", "失能人员经过评估，可以选择居家护理或者机构护理。"),
    ("医保基金监管", "定点医药机构每季度自查一次，发现问题及时退回基金。"),
    ("按病种付费", "病情复杂的病例，可以申请特例单议。"),
    ("门诊慢特病保障", "高血压、糖尿病患者一次可以开具十二周的用药。"),
    ("生育保险待遇", "生育津贴直接发放到参保人的账户。"),
)
_DRUGS = ("阿莫西林胶囊", "二甲双胍片", "氨氯地平片", "奥美拉唑肠溶胶囊")


@dataclass
class DemoDocument:
    """One document. Its number decides its topic and its form, so a site is the same each time."""

    column_id: int
    number: int
    day: date
    explains: "DemoDocument | None" = None
    revision: int = 0
    listed_as: str = ""
    """An address for the list to give in place of the article's own."""

    @property
    def id(self) -> str:
        return f"{self.column_id}_{self.number}"

    @property
    def path(self) -> str:
        day = self.day
        return self.listed_as or f"/art/{day.year}/{day.month}/{day.day}/art_{self.id}.html"

    @property
    def topic(self) -> tuple[str, str]:
        return self.explains.topic if self.explains else _TOPICS[self.number % len(_TOPICS)]

    @property
    def title(self) -> str:
        if self.explains:
            return f"《{self.explains.title}》政策解读"
        subject = self.topic[0]
        if self.column_id == 110:
            return f"【虚构】对第{self.number}号关于{subject}的建议的答复"
        if self.column_id == 109:
            return f"【虚构】关于{subject}公开征求意见的公告（第{self.number}期）"
        more = "并同步调整经办规程、结算办法和信息系统有关事项" if self.number % 4 == 0 else ""
        return f"【虚构】关于做好第{self.number}批{subject}试点工作{more}的通知"

    @property
    def index(self) -> str:
        return f"{self.day.year}-02-{self.number:05}"

    @property
    def document_number(self) -> str:
        return f"演示发〔{self.day.year}〕{self.number}号" if self.column_id == 104 else ""

    @property
    def phrase(self) -> str:
        """Words that only this document's text holds. A revision changes the figure in them."""
        return f"第{self.id}号文件规定的医保支付比例为{60 + self.revision}%"

    @property
    def scanned(self) -> bool:
        """Whether the page is only pictures, with the text in a file, as recent policies are."""
        return self.column_id == 104 and self.number % 5 == 0

    @property
    def file_stem(self) -> str:
        """32 hexadecimal digits, as on the real site. The last ones are the document's number."""
        return f"{self.revision:x}a{self.number}".rjust(32, "d")

    @property
    def files(self) -> list[str]:
        if self.scanned:
            return [f"{self.file_stem}.txt"]
        return [f"{self.file_stem}.docx"] if self.number % 6 == 0 else []

    def paragraphs(self) -> list[str]:
        return ["各有关单位：", self.topic[1], f"{self.phrase}。", DISCLAIMER]

    def body(self) -> str:
        if self.scanned:
            picture = f"{self.file_stem}.png"
            return (
                f'<p><a href="/picture/0/{picture}"><img src="/picture/0/s_{picture}"></a></p>'
                f'<p>文件下载链接：<a href="{DOWNLOAD}{self.files[0]}">'
                f"{escape(self.title)}.txt</a></p>"
            )
        parts = [f"<p>{escape(paragraph)}</p>" for paragraph in self.paragraphs()]
        if policy := self.explains:
            link = f'<a href="{policy.path}">《{escape(policy.title)}》</a>'
            parts.insert(1, f"<p>现就{link}（{policy.document_number}）解读如下。</p>")
        if self.number % 3 == 0:
            rows = (("类别", "起付线"), ("门诊", "200元"), ("住院", "800元"))
            cells = "".join(f"<tr><td>{kind}</td><td>{amount}</td></tr>" for kind, amount in rows)
            parts.insert(-1, f"<table>{cells}</table>")
        parts += [f'<p>附件：<a href="{DOWNLOAD}{name}">药品清单</a></p>' for name in self.files]
        return "".join(parts)

    def attachment(self) -> bytes:
        if self.scanned:
            text = "\r\n".join([self.title, *self.paragraphs()])
            return text.encode("gb18030" if self.number % 2 else "utf-8-sig")
        return _docx([f"药品清单（{self.id}）", _DRUGS[self.number // 6 % len(_DRUGS)], DISCLAIMER])

    def picture(self, side: int) -> bytes:
        """A square PNG of grey bars, like lines of print."""
        ink = self.number % 128
        lines = (b"\0" + bytes([255 if y % 8 < 5 else ink]) * side for y in range(side))
        chunks = (
            b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0),
            b"IDAT" + zlib.compress(b"".join(lines)),
            b"IEND",
        )
        return b"\x89PNG\r\n\x1a\n" + b"".join(
            struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
            for chunk in chunks
        )


def _docx(paragraphs: list[str]) -> bytes:
    schemas = "http://schemas.openxmlformats.org"
    kind = "application/vnd.openxmlformats-officedocument.wordprocessingml.document.main+xml"
    text = "".join(f"<w:p><w:r><w:t>{escape(line)}</w:t></w:r></w:p>" for line in paragraphs)
    parts = {
        "[Content_Types].xml": f'<Types xmlns="{schemas}/package/2006/content-types">'
        '<Default Extension="rels"'
        ' ContentType="application/vnd.openxmlformats-package.relationships+xml"/>'
        f'<Override PartName="/word/document.xml" ContentType="{kind}"/></Types>',
        "_rels/.rels": f'<Relationships xmlns="{schemas}/package/2006/relationships">'
        f'<Relationship Id="r1" Type="{schemas}/officeDocument/2006/relationships/officeDocument"'
        ' Target="word/document.xml"/></Relationships>',
        "word/document.xml": f'<w:document xmlns:w="{schemas}/wordprocessingml/2006/main">'
        f"<w:body>{text}</w:body></w:document>",
    }
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, xml in parts.items():
            archive.writestr(zipfile.ZipInfo(name), xml)  # No time stamp: the same bytes each time.
    return packed.getvalue()
