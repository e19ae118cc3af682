"""`scrapy nhsa token`: the web service's credentials. Each is printed alone, for `$(...)`."""

import argparse
import json

from scrapy_nhsa.core.errors import SettingError
from scrapy_nhsa.core.extras import require
from scrapy_nhsa.core.options import Options
from scrapy_nhsa.web.tokens import TokenFile, check_name, main_token

_MAX_DAYS = 3660


def add_arguments(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION")
    actions.add_parser("show", help="print the main token (the default)")
    add = actions.add_parser("add", help="make a named token, and print it this once")
    add.add_argument("name")
    add.add_argument("--role", choices=("read", "write"), default="read", help="(default: read)")
    listing = actions.add_parser("list", help="list the named tokens")
    listing.add_argument("--json", action="store_true")
    actions.add_parser("revoke", help="end a named token, at once").add_argument("name")
    worker = actions.add_parser("worker", help="print a JWT for the /internal routes")
    worker.add_argument("name")
    worker.add_argument("--days", type=float, default=30, help="until it expires (default: 30)")


def run(args: argparse.Namespace, options: Options) -> None:
    file = TokenFile(options.data_dir)
    match args.action:
        case "add":
            print(file.add(args.name, args.role))
        case "list":
            _list(file, as_json=args.json)
        case "revoke":
            file.revoke(args.name)
            print(f"Revoked {args.name}.")
        case "worker":
            check_name(args.name)
            if not 0 < args.days <= _MAX_DAYS:
                raise SettingError(f"--days must be above 0 and at most {_MAX_DAYS}")
            vault = require("scrapy_nhsa.tasks.vault", extra="web").Vault.from_options(options)
            print(vault.issue_jwt(args.name, args.days * 86_400))
        case _:
            print(main_token(options))


def _list(file: TokenFile, *, as_json: bool) -> None:
    rows = [
        {"name": name, "role": record["role"], "created_at": record["created_at"]}
        for name, record in file.read().items()
    ]
    if as_json:
        print(json.dumps(rows, ensure_ascii=False))
    else:
        lines = ["{created_at}  {role:5}  {name}".format(**row) for row in rows]
        print("\n".join(lines) or "No named tokens. Make one with: scrapy nhsa token add NAME")
