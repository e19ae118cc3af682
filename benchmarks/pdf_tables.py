"""The share of a PDF's table rows that are read exactly, against published labels.

    python -m benchmarks.pdf_tables FILE.pdf ...

Beside each file lies `FILE-str.xml`, as in the data set of the ICDAR 2013 Table Competition. A row
is right if one of ours has the same cells in the same order. Spaces, empty cells and the repeats
of a merged cell do not count, nor do rows of one cell.
"""

import argparse
from collections import Counter, defaultdict
from itertools import groupby
from pathlib import Path

from lxml import etree

from scrapy_nhsa.archive.text import TextReader


def counted(rows):
    texts = (filter(None, ("".join(cell.split()) for cell in row)) for row in rows)
    cells = (tuple(text for text, _ in groupby(row)) for row in texts)
    return Counter(row for row in cells if len(row) > 1)


def labelled_rows(path):
    for region in etree.parse(path).iter("region"):
        rows = defaultdict(dict)
        for cell in region.iter("cell"):
            first = int(cell.get("start-row"))
            for row in range(first, int(cell.get("end-row", first)) + 1):
                rows[row][int(cell.get("start-col"))] = cell.findtext("content", "")
        yield from ([row[at] for at in sorted(row)] for row in rows.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    right = total = 0
    with TextReader() as reader:
        for path in parser.parse_args().files:
            (file,) = reader.read(path.name, path.read_bytes())
            wanted = counted(labelled_rows(path.with_name(f"{path.stem}-str.xml")))
            found = wanted & counted(row for table in file.tables for row in table.rows)
            right, total = right + found.total(), total + wanted.total()
            print(f"{path.name}: {found.total()} of {wanted.total()} rows ({file.status})")
    print(f"{right} of {total} rows: {right / total:.1%}")


if __name__ == "__main__":
    main()
