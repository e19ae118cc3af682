import os
import random
import signal
import sys
from datetime import date
from io import BytesIO

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from scrapy_nhsa.archive.text import FileText, Limits, TextReader, decode
from scrapy_nhsa.core.text import decode_text
from scrapy_nhsa.documents.model import UnreadableError
from scrapy_nhsa.documents.unpack import Unpacker
from tests.support.annexes import docx, pdf, saved, xls, xlsx, zipped

TEXT = "阿司匹林肠溶片\n二甲双胍缓释片"
TABLE = "西药\n药品名称\t支付标准\n阿司匹林肠溶片\t12.5\n二甲双胍缓释片\t2000"
A4 = (595, 842)
WORD_HTML = '<html xmlns:w="urn:schemas-microsoft-com:office:word"><p>西药</p><p>目录</p></html>'
OLE_WORD = b"\xd0\xcf\x11\xe0" + "WordDocument\0".encode("utf-16-le")


@pytest.fixture(scope="module")
def reader():
    with TextReader() as reader:
        yield reader


def marks(texts):
    return [(text.name, text.status) for text in texts]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "gb18030", "utf-16", "utf-32"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_plain_text_in_any_usual_encoding(encoding, line_end):
    assert decode(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@given(
    st.text("医保集采药品目录𠮷，。〔〕2024 AB\n", min_size=12),
    st.sampled_from(["utf-8", "gb18030"]),
)
def test_decoding_undoes_encoding(text, encoding):
    assert decode(f"国家{text}".encode(encoding)) == f"国家{text}"


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
@pytest.mark.parametrize("text", ["医保", "±5°", "XA01,12.5\n" * 500 + "阿司匹林\n", "5 μg × 2 片"])
def test_text_with_little_chinese_is_not_misread(text, encoding):
    assert decode(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030", "utf-16"])
@pytest.mark.parametrize("text", [TEXT, "DRG\npilot", "\u3000\u3000一、总则\n以上"])
@pytest.mark.parametrize("padding", ["", "\0"])
def test_nul_bytes_alone_do_not_decide_the_encoding(text, encoding, padding):
    assert decode(text.replace("\n", padding + "\n").encode(encoding)) == text


@given(st.text(st.characters(codec="utf-8", exclude_characters="\ufeff")))
@example("levothyroxine,50μg")
@example("Привет, мир")
@example("\0±5°")
def test_utf_8_is_never_taken_for_another_encoding(text):
    assert decode_text(text.encode()) == text


def test_a_file_that_is_cut_in_a_character_is_refused_and_not_misread():
    with pytest.raises(ValueError, match="not text in UTF-8"):
        decode(TEXT.encode()[:-1])


@pytest.mark.parametrize(
    ("name", "make", "text"),
    [
        ("a.TXT", lambda: TEXT.encode("gbk"), TEXT),
        ("a.pdf", lambda: pdf(TEXT, "", "第三页"), TEXT + "\n\n第三页"),
        ("a.xlsx", xlsx, TABLE),
        ("a.xls", xls, TABLE),
        ("a.xls", xlsx, TABLE),
        ("a.et", xls, TABLE),
        ("no suffix", lambda: pdf(TEXT), TEXT),
        ("a.xls", lambda: "<table><tr><td>西药<td>12</table>".encode("gbk"), "西药\t12"),
        ("a.xls", lambda: TABLE.partition("\n")[2].encode("gbk"), TABLE.partition("\n")[2]),
        ("a.doc", lambda: WORD_HTML.encode("gbk"), "西药\n目录"),
        ("underlined.pdf", lambda: pdf(TEXT, picture=(400, 2)), TEXT),
        ("on-paper.pdf", lambda: pdf(TEXT * 20, picture=A4), TEXT * 20),
        ("a.xlsx", lambda: xlsx([[date(2026, 1, 5), 0.1 + 0.2]]), "西药\n2026-01-05\t0.3"),
    ],
)
def test_text_is_read_whatever_the_name_says(reader, name, make, text):
    assert reader.read(name, make()) == [FileText(name, "ok", text)]


def test_word_gives_runs_tables_headers_and_text_boxes_but_no_deleted_text(reader):
    box = "<w:txbxContent><w:p><w:r><w:t>文本框</w:t></w:r></w:p></w:txbxContent>"
    body = f"""<w:p xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main"
        xmlns:mc="http://schemas.openxmlformats.org/markup-compatibility/2006">
        <mc:AlternateContent><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback>
        </mc:AlternateContent><w:del><w:r><w:delText>删去</w:delText></w:r></w:del></w:p>"""

    (file,) = reader.read("a.doc", docx(body_xml=body))

    assert file.text.split() == ["文本框", "长期护理保险", *TABLE.split()[1:], "页眉示例"]


@pytest.mark.parametrize(
    ("value", "code", "text"),
    [
        (0.1, "0%", "10%"),
        (0.075, "0.00%", "7.50%"),
        (0.85, "0.0%;[Red]-0.0%", "85.0%"),
        (85, '0"%"', "85%"),
        (12.5, "0.00", "12.50"),
        (2.675, "0.00_);[Red]\\(0.00\\)", "2.68"),
        (-1234.5, "#,##0.00", "-1,234.50"),
        (12.5, '"¥"0.0#"元/片"', "¥12.5元/片"),
        (1200, "0", "1200"),
        (0.3, "#.##%", "30%"),
        (7, "0000", "0007"),
        (-0.001, "0.00", "0.00"),
        (86900001000012345, "0", "86900001000012400"),
        (1e-7, "General", "0.0000001"),
        (date(2026, 1, 5), '[$-804]yyyy"年"m"月"d"日";@', "2026年1月5日"),
        (date(2026, 1, 5), 'yyyy"年"mm"月"', "2026年01月"),
        (12500, "0.00E+00", "12500"),
        (12500, '0!.0,"万"', "1.3万"),
        (0.5, "[<1]0%;0", "50%"),
        (500, "[<1]0%;0", "500"),
        (-5, '[>=10000]0"."0,"万";0"元"', "-5元"),
        (36000, '[>=10000]0"."0,"万";0"元"', "3.6万"),
        (1, '[=1]"甲";[=2]"乙";General', "甲"),
        (3, '[=1]"甲";[=2]"乙"', "3"),
        (1.5, '# ?/?"片"', "1 1/2片"),
        (0.25, "?/8", "2/8"),
        (1012345678, "000-00000000", "010-12345678"),
        (0.5, ".00", "0.50"),
        ("#N/A", "General", "#N/A"),
        ("待定", "0%", "待定"),
    ],
)
def test_a_cell_reads_as_the_sheet_shows_it(reader, value, code, text):
    (file,) = reader.read("a.xlsx", xlsx([], {"AB4": code}, AA4=0.25, AB4=value, AB5=0.25))

    assert file.text == f"西药\n0.25\t{text}\n\t0.25"


def html(rows):
    """As Word saves it, within a table that lays out the page."""
    cells = ("".join(f"\n <td><p>{cell}</p></td>" for cell in row) for row in rows)
    table = "".join(f"<tr>{each}\n</tr>\n" for each in cells)
    return f"<table><tr><td>目录<table>{table}</table></td></tr></table>".encode()


@pytest.mark.parametrize(("name", "make"), [("a", xlsx), ("a", xls), ("a", docx), ("a.xls", html)])
def test_a_tables_row_is_one_line_and_keeps_its_columns(reader, name, make):
    rows = [["分类", "药品", "备注"], ["", "阿司匹林\n肠溶片", "限\t门诊"]]

    (file,) = reader.read(name, make(rows))

    assert "\n分类\t药品\t备注\n\t阿司匹林 肠溶片\t限 门诊" in file.text


def encrypted_xlsx():
    from msoffcrypto.format.ooxml import OOXMLFile

    return saved(lambda out: OOXMLFile(BytesIO(xlsx())).encrypt("made-up", out))


def encrypted_zip():
    data = bytearray(zipped({"a.txt": "x"}))
    data[data.index(b"PK\1\2") + 8] |= 1
    return bytes(data)


@pytest.mark.parametrize(
    ("name", "make", "status", "reason"),
    [
        ("scan.pdf", lambda: pdf(None, None), "no_text", "only OCR can read 2 scanned pages"),
        ("half.pdf", lambda: pdf(TEXT, None), "partial", "1 scanned page"),
        ("stamped.pdf", lambda: pdf("- 1 -", picture=A4), "partial", "1 scanned page"),
        *[
            (f"a.{suffix}", lambda: b"<html><table><td>502</table>", "damaged", "a web page")
            for suffix in ("doc", "wps", "et", "rar", "7z", "ofd")
        ],
        ("a.doc", lambda: rb"{\rtf1 text}", "unsupported", "RTF"),
        ("a.xls", lambda: b"\t<html>\n502</html>", "damaged", "a web page"),
        ("empty.txt", bytes, "no_text", "no text"),
        ("empty.zip", lambda: zipped({}), "no_text", "no files"),
        ("a.doc", lambda: OLE_WORD, "damaged", "OLE"),
        ("a.ofd", lambda: zipped({"OFD.xml": "<ofd/>"}), "no_text", "no text"),
        ("a.rar", lambda: b"Rar!\x1a\x07", "damaged", "RAR"),
        ("a.pdf", lambda: pdf(TEXT, password="made-up"), "encrypted", "password"),
        ("a.xlsx", encrypted_xlsx, "encrypted", "password"),
        ("a.zip", encrypted_zip, "encrypted", "password"),
        ("a.pdf", lambda: b"<html>502</html>", "damaged", "a web page"),
        ("a.pdf", lambda: pdf(TEXT)[:300], "damaged", "Failed to load"),
        ("a.docx", lambda: docx()[:3000], "damaged", "not a zip"),
        ("a.txt", lambda: random.Random(1).randbytes(3000), "damaged", "not text"),
    ],
)
def test_a_file_without_text_is_marked_with_the_cause(reader, name, make, status, reason):
    (file,) = reader.read(name, make())

    assert file.status == status
    assert reason in file.reason
    assert bool(file.text) == (status == "partial")


def test_a_zip_gives_each_file_and_one_bad_file_spoils_no_other(reader):
    inner = zipped({"c.txt": TEXT})
    members = {"d/": "", "bad.pdf": "x", "d/NAME.xlsx": xlsx(), "__MACOSX/._a": "x", "b.zip": inner}
    from_windows = zipped(members).replace(b"NAME", "目录".encode("gbk"))
    from_windows = from_windows.replace(b"PK\1\2\x14\3", b"PK\1\2\x14\0")

    assert [(f.name, f.status, f.text) for f in reader.read("a.zip", from_windows)] == [
        ("a.zip/bad.pdf", "damaged", ""),
        ("a.zip/d/目录.xlsx", "ok", TABLE),
        ("a.zip/b.zip/c.txt", "ok", TEXT),
    ]


@pytest.mark.parametrize(("name", "encoding"), [("50μg", "utf-8"), ("医保目录", "gbk")])
def test_a_zip_from_unix_gives_its_names(reader, name, encoding):
    stand_in = "N" * len(raw := name.encode(encoding))
    data = zipped({f"{stand_in}.txt": "x"}).replace(stand_in.encode(), raw)
    assert marks(reader.read("a", data)) == [(f"a/{name}.txt", "ok")]


def test_seeded_damage_is_survived(reader):
    chance, statuses = random.Random(7), set()
    files = {"a.pdf": pdf(TEXT), "a.docx": docx(), "a.xlsx": xlsx(), "a.xls": xls()}
    for name, data in {**files, "a.zip": zipped(files)}.items():
        for _ in range(15):
            damaged = bytearray(data)
            for _ in range(8):
                damaged[chance.randrange(len(data))] = chance.randrange(256)
            texts = reader.read(name, bytes(damaged))
            assert texts and all(text.status == "ok" or text.reason for text in texts)
            statuses |= {text.status for text in texts}

    assert {"ok", "damaged"} <= statuses
    assert reader.read("a.xls", xls())[0].text == TABLE


def test_each_size_limit_holds_and_is_named():
    mib = 2**20
    limits = Limits(file_bytes=mib, unpacked_bytes=2 * mib, members=3, depth=2, characters=100)
    half = zipped({"zeros.bin": bytes(mib + 1)})
    cases = {
        "over 1 MiB": bytes(mib + 1),
        "more than 2 MiB": zipped({"1.zip": half, "2.zip": half}),
        "more than 3 files": zipped({f"{n}.txt": "x" for n in range(4)}),
        "more than 2 deep": zipped({"1.zip": zipped({"2.zip": zipped({"3.txt": "x"})})}),
        "first 100 characters": zipped({"1.txt": "字" * 100, "2.txt": "字"}),
    }
    with TextReader(limits) as reader:
        for reason, data in cases.items():
            last = reader.read("a.zip", data)[-1]
            assert (last.status, last.text) == ("too_large", "")
            assert reason in last.reason
        (cut,) = reader.read("a.txt", ("字" * 101).encode())
    assert (cut.status, cut.text) == ("partial", "字" * 100)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
@pytest.mark.parametrize(
    ("cell", "status", "cause"),
    [("XFD6000", "interrupted", "memory"), ("XFD100000", "too_large", "limit")],
)
def test_a_file_that_needs_too_much_memory_costs_only_itself(reader, cell, status, cause):
    texts = reader.read("a", zipped({"1.txt": TEXT, "2.xlsx": xlsx(**{cell: 1}), "3.txt": TEXT}))

    assert marks(texts) == [("a/1.txt", "ok"), ("a/2.xlsx", status), ("a/3.txt", "ok")]
    assert cause in texts[1].reason


@pytest.mark.parametrize("name", ["SIGALRM", "SIGINT", "SIGHUP", "SIGSEGV", "SIGABRT", "SIGKILL"])
def test_no_signal_is_a_verdict_on_the_file(reader, name):
    def recognize(_):  # Called while the child is in the middle of the file.
        reader._child.start().send_signal(getattr(signal, name))
        return "text"

    (file,) = reader.read("a.gif", b"GIF89a", recognize)
    assert (file.status, file.retry) == ("interrupted", True)


@pytest.mark.parametrize(
    "error",
    [MemoryError(), OSError(12, "Cannot allocate memory"), SyntaxError("Memory allocation failed")],
)
def test_lack_of_memory_is_no_verdict_on_the_file(error):
    def load():
        raise UnreadableError("damaged", "it cannot be unpacked") from error

    (file,) = Unpacker(Limits(), {}, announce=len).read("a.zip", load)
    assert (file.status, file.retry) == ("interrupted", True)


def test_a_hang_ends_at_the_time_limit():
    with TextReader(Limits(seconds=1)) as reader:
        os.kill(reader._child.start().pid, signal.SIGSTOP)

        assert reader.read("a.txt", bytes(10**6)) == [
            FileText("a.txt", "interrupted", reason="it took over 1 s")
        ]
        reader.limits = Limits()
        assert marks(reader.read("b.txt", b"text")) == [("b.txt", "ok")]
