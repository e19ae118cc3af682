"""Other names for the field's terms, such as 集采 for 集中带量采购."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from itertools import islice, product
from pathlib import Path

from scrapy.utils.conf import closest_scrapy_cfg

from scrapy_nhsa.archive.fold import fold, fold_characters
from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.core.text import decode_text

SETTING = "NHSA_SYNONYMS"
MAX_FILE_BYTES = 5 * 2**20
MAX_VARIANTS = 64
"""Of one word. A word with several known names in it has a variant for each combination."""

_SEPARATOR = re.compile(r"[,;、\t|:]|=>?|->|→")
_SERIAL = re.compile(r"^\s*[0-9]+[.)](?![0-9])")
_REMARKS = {"备注", "说明", "注释", "来源", "remarks", "notes", "note", "comment"}
_LATIN = re.compile("[a-z]{2}")


Lead = tuple[Sequence[str], Sequence[str]]


class Synonyms:
    """Groups of folded names that mean the same. A name in two groups has the names of both.

    `leads` are pairs of everyday words and the official ones that they lead to, one way only.
    """

    def __init__(self, groups: Iterable[Sequence[str]], leads: Iterable[Lead] = ()) -> None:
        self._others: dict[str, dict[str, None]] = {}
        for names, targets in [*((group, group) for group in groups), *leads]:
            for name in names:
                others = self._others.setdefault(name, {})
                others.update(dict.fromkeys(other for other in targets if other != name))
        self._longest = max(map(len, self._others), default=0)

    def find(self, word: str) -> Iterator[tuple[int, int, list[str]]]:
        """The start, end and other names of each known name in a folded word. The longest wins."""
        start = 0
        while start < len(word):
            ends = range(min(start + self._longest, len(word)), start, -1)
            end = next((end for end in ends if self._is_name(word, start, end)), 0)
            if end:
                yield start, end, [*self._others[word[start:end]]]
            start = end or start + 1

    def variants(self, word: str) -> list[str]:
        """A folded word with other names in place of the known names in it."""
        choices: list[Sequence[str]] = []
        done = 0
        for start, end, others in self.find(word):
            choices += [[word[done:start]], [word[start:end], *others]]
            done = end
        combinations = product(*choices, [word[done:]])
        return ["".join(each) for each in islice(combinations, 1, MAX_VARIANTS + 1)]

    def _is_name(self, word: str, start: int, end: int) -> bool:
        """A part of a Latin word is no name: nifedipine has nothing to do with DIP."""
        return word[start:end] in self._others and not any(
            edge and _LATIN.match(word, edge - 1) for edge in (start, end)
        )


def load_synonyms(options: Options | None = None) -> Synonyms:
    """The list that comes with the package, after the user's file if the settings name one."""
    name = options.text(SETTING) if options else None
    if not name:
        return Synonyms(_shipped(), _everyday())
    path = Path(closest_scrapy_cfg() or "scrapy.cfg").parent / Path(name).expanduser()
    try:
        with path.open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES // 2**20} MiB")
        return Synonyms([*_groups(decode_text(data)), *_shipped()], _everyday())
    except OSError as error:
        raise SettingError(f"{SETTING}: cannot read {path}: {error.strerror}") from error
    except ValueError as error:
        raise SettingError(f"{SETTING}: cannot use {path}: {error}") from error


@cache
def _shipped() -> list[list[str]]:
    return list(_groups(files(__package__).joinpath("synonyms.txt").read_text("utf-8")))


@cache
def _everyday() -> list[Lead]:
    lines = files(__package__).joinpath("everyday.txt").read_text("utf-8").splitlines()
    sides = (fold(line).split(">") for line in lines if line and not line.startswith("#"))
    return [(typed.split(","), official.split(",")) for typed, official in sides]


def _groups(text: str) -> Iterator[list[str]]:
    """Each line's names. Spaces divide them only in a line that has no other separator."""
    remarks: set[int] = set()  # The columns that a header shows to hold no names.
    for number, line in enumerate(text.splitlines(), 1):
        plain = _SERIAL.sub("", fold_characters(line.replace("\t", ",")).partition("#")[0])
        if plain.startswith("sep="):  # A CSV file's hint to Excel.
            continue
        cells = _SEPARATOR.split(plain) if _SEPARATOR.search(plain) else plain.split()
        cells = [fold(cell.strip(" \"'")) for cell in cells]
        if not remarks and ("备注" in cells or (len(cells) > 2 and _REMARKS & {*cells})):
            remarks = {at for at, cell in enumerate(cells) if cell in _REMARKS}
            if len(cells) - 1 in remarks:  # A remark's own commas make further cells.
                remarks.update(range(len(cells), 1_000))
            continue
        names = [cell for at, cell in enumerate(cells) if cell and at not in remarks]
        if len(names) > 2 and names[0].isdecimal():  # The row's number; but `120,急救` has none.
            del names[0]
        if len(names) == 1:
            raise ValueError(
                f"line {number} has only one name ({names[0]}); write two or more with commas "
                "between them, or begin the line with #"
            )
        yield names
