"""The font settings that change what a workbook's text says."""

from dataclasses import dataclass

from scrapy_nhsa.documents.superscripts import lowered, raised, struck
from scrapy_nhsa.documents.symbols import in_font, is_symbol_font


@dataclass(frozen=True, slots=True)
class FontStyle:
    """The font of a cell, or of a run of text in one."""

    font: str = ""
    shift: float = 0
    """Above 0 for a superscript, and below for a subscript."""
    is_struck: bool = False

    def __bool__(self) -> bool:
        return bool(self.shift) or self.is_struck or is_symbol_font(self.font)

    def show(self, text: str) -> str:
        text = in_font(text, self.font)
        if self.shift:
            text = raised(text) if self.shift > 0 else lowered(text)
        return struck(text) if self.is_struck else text
