"""Keeps the demo's made-up documents and real ones out of each other's data folder."""

from pathlib import Path

from scrapy_nhsa.core.errors import SettingError

FOLDER = "demo-data"
PORT_FILE = "port"
"""Holds the port of the demo site, and so marks a data folder as the demo's."""


def refuse_demo_folder(data_dir: Path, base_url: str = "") -> None:
    """Raise SettingError if the folder is the demo's, unless `base_url` is the demo site."""
    try:
        port = (data_dir / PORT_FILE).read_bytes().strip()
    except OSError:
        return
    if port.isdigit() and base_url != f"http://127.0.0.1:{int(port)}":
        raise SettingError(
            f"{data_dir} holds the demo's made-up documents, which must not pass for real ones;"
            " unset NHSA_DATA_DIR, or name another folder"
        )
