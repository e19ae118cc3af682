"""Processor time for reading text PDFs, beside releases 0.1.0 and 0.2.0 on the same files.

    python -m benchmarks.pdf FILE ...

Release 0.1.0 gave PDFium's bare text, with no tables or reading order. Release 0.2.0 added those.
Exits with 1 unless half of the time that this added is won back. Both come from git's history.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

import pypdfium2

from benchmarks.rig import ROOT, compile_package, environment
from benchmarks.rig.figures import check

RELEASES = {"0.1.0": "d8bb8e3", "0.2.0": "8f2ef46"}
LEAST_WON_BACK = 0.5
READ = """
import sys
from pathlib import Path
from scrapy_nhsa.archive.text import TextReader

with TextReader() as reader:
    reader.read("empty.pdf", b"")
    for name in sys.argv[1:]:
        assert reader.read("file.pdf", Path(name).read_bytes())[0].text, f"{name} gives no text"
"""


def extracted(commit, folder):
    command = ["git", "archive", f"--prefix={commit}/", commit, "scrapy_nhsa"]
    package = subprocess.check_output(command, cwd=ROOT)
    subprocess.run(["tar", "-x"], input=package, cwd=folder, check=True)
    return Path(folder, commit)


def cpu_seconds(checkout, files):
    """Of a process that reads the files with that checkout's code, and of its reader's process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    variables = environment() | {"PYTHONPATH": str(checkout)}
    subprocess.run([sys.executable, "-c", READ, *files], cwd=checkout, env=variables, check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files = [path.absolute() for path in args.files]
    pages = sum(len(pypdfium2.PdfDocument(path)) for path in files)
    with tempfile.TemporaryDirectory() as folder:
        checkouts = {name: extracted(commit, folder) for name, commit in RELEASES.items()}
        checkouts["now"] = ROOT
        seconds = {name: [] for name in checkouts}
        for checkout in checkouts.values():
            compile_package(checkout)
        for _ in range(args.rounds):
            for name, checkout in checkouts.items():  # Without the processes' start.
                seconds[name].append(cpu_seconds(checkout, files) - cpu_seconds(checkout, []))
    first, second, now = medians = [*map(median, seconds.values())]
    print(f"{pages:,} pages")
    for name, each in zip(seconds, medians, strict=True):
        print(f"  {name}: {1000 * each / pages:.1f} ms a page, {each / first:.1f} times 0.1.0's")
    check("CPU time, of 0.2.0's", now / second)
    won_back = (second - now) / (second - first)
    return not check("share of 0.2.0's added time won back", won_back, least=LEAST_WON_BACK)


if __name__ == "__main__":
    sys.exit(main())
