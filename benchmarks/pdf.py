"""Processor time for reading PDFs, beside PDFium's bare text of the same pages.

    python -m benchmarks.pdf FILE ...

PDFium's bare text has no tables and no reading order, and includes what the page hides. Exits
with 1 if reading takes more than the bound.
"""

import argparse
import os
import time
from contextlib import closing
from pathlib import Path
from statistics import median

import pypdfium2

from scrapy_nhsa.archive.text import TextReader

BOUND = 4
ROUNDS = 3


def bare(files):
    before = time.process_time()
    for data in files:
        with closing(pypdfium2.PdfDocument(data)) as document:
            for page in document:
                with closing(page):
                    page.get_textpage().get_text_range()
    return time.process_time() - before


def ours(files):
    """The reader's process counts from its start, so an idle one's time is taken off."""

    def used(some):
        before = sum(os.times()[:4])
        with TextReader() as reader:
            for data in some:
                reader.read("file.pdf", data)
        return sum(os.times()[:4]) - before

    return used(files) - used([b""])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    files = [path.read_bytes() for path in parser.parse_args().files]
    pages = sum(len(pypdfium2.PdfDocument(data)) for data in files)
    rounds = [(ours(files), bare(files)) for _ in range(ROUNDS)]
    ratio = median(own / peer for own, peer in rounds)
    own, peer = (1000 * median(each) / pages for each in zip(*rounds, strict=True))
    print(f"{pages:,} pages: {own:.1f} ms a page, against {peer:.1f} for PDFium's bare text")
    print(f"{ratio:.1f} times as much (bound: {BOUND})")
    raise SystemExit(ratio > BOUND)


if __name__ == "__main__":
    main()
