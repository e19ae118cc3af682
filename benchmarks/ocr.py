"""Seconds, memory and accuracy of OCR, beside RapidOCR given each picture whole.

    python -m benchmarks.ocr [FILE ...] [--find WORDS ...]

Each file is a picture or a PDF. A `.txt` of the same name, if there is one, is its right reading.
Without files, a made-up tall picture is read. Exits with 1 if a file reads under 95%, or if one of
the `--find` phrases is in none of them.
"""

import argparse
import os
import re
import time
from contextlib import closing
from difflib import SequenceMatcher
from io import BytesIO
from pathlib import Path

from PIL import Image
from rapidocr import RapidOCR

from scrapy_nhsa.archive.fold import fold
from scrapy_nhsa.archive.text import TextReader
from scrapy_nhsa.documents.ocr.reader import Ocr
from scrapy_nhsa.documents.ocr.recognizer import THREADS
from tests.support.pictures import drawn, encoded

LEAST_ACCURACY = 0.95
A4 = 2**0.5


def accuracy(text, right):
    """Characters that stand in the right order, of the longer text, as search compares them."""
    a, b = (fold(each).replace(" ", "") for each in (right, text))
    blocks = SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(len(a), len(b))


def usage(pid):
    """A process's seconds on the processor, and its peak resident MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    peak = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(peak) // 1024


def ours(name, data):
    """The text, the pictures that OCR was given, its seconds, and its MiB."""
    pictures = []
    with closing(Ocr()) as ocr, TextReader() as reader:
        pid = ocr._child.start().pid
        before, _ = usage(pid)
        texts = reader.read(name, data, lambda each: pictures.append(each) or ocr.recognize(each))
        after, mib = usage(pid)
    images = [Image.open(BytesIO(each)).convert("RGB") for each in pictures]
    return "\n".join(each.text for each in texts), images, after - before, mib


def whole(engine, images):
    before = time.process_time()
    text = "\n".join(line for image in images for line in engine(image).txts or ())
    return text, time.process_time() - before


def samples(paths):
    for path in paths:
        right = path.with_suffix(".txt")
        yield path.name, path.read_bytes(), right.read_text() if right.exists() else ""
    if not paths:
        lines = [f"Made-up item {n} is paid at {n * 37 % 1000}.50 yuan" for n in range(160)]
        yield "made-up.png", encoded(drawn(*lines, width=900)), "\n".join(lines)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path)
    parser.add_argument("--find", nargs="+", default=[], metavar="WORDS")
    args = parser.parse_args()
    threads = "EngineConfig.onnxruntime.intra_op_num_threads"
    peer = RapidOCR(params={threads: THREADS, "Global.log_level": "critical"})
    whole(peer, [drawn("Loads the models")])
    sound, all_text = True, ""
    for name, data, right in samples(args.files):
        text, images, seconds, mib = ours(name, data)
        all_text += fold(text)
        if not images:
            print(f"{name}: needs no OCR")
            continue
        peer_text, peer_seconds = whole(peer, images)
        pages = sum(max(round(image.height / image.width / A4), 1) for image in images)
        report = f"{name}: {pages} page(s), {seconds / pages:.1f} s a page"
        report += f" ({seconds / peer_seconds:.2f} of RapidOCR alone), {mib} MiB"
        if right:
            report += f", {accuracy(text, right):.1%} right ({accuracy(peer_text, right):.1%})"
            sound &= accuracy(text, right) >= LEAST_ACCURACY
        print(report, flush=True)
    for words in args.find:
        sound &= (found := fold(words) in all_text)
        print(f"{words}: {'found' if found else 'NOT FOUND'}")
    raise SystemExit(not sound)


if __name__ == "__main__":
    main()
