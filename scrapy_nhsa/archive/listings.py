"""What each column's list held when it was last read to its end, kept in the archive's notes."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass, field, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from scrapy_nhsa.archive.filters import Filter
from scrapy_nhsa.archive.model import Known
from scrapy_nhsa.archive.store import DocumentStore
from scrapy_nhsa.core.clock import now, stamp

Proof = Literal["rows", "pages", "none"]
"""What shows that a list was read whole: the site's count of its rows, of its pages, or nothing."""
_NEW_ROWS = 20
"""A list that gains more rows than this at once may have been broken when it was last read."""


@dataclass(frozen=True, slots=True)
class HeldBack:
    """A withdrawal or a dead link that waits for the operator's confirmation.

    An archived document has an `id`, a dead link only a `url`, a row without one a `title`.
    """

    id: str = ""
    url: str = ""
    title: str = ""


def confirmation(held_back: Collection[HeldBack]) -> str:
    """The value of `-a withdraw=` that confirms these and no others: their number, and a digest."""
    named = json.dumps(sorted(map(astuple, held_back))).encode()
    return f"{len(held_back)}-{hashlib.sha256(named).hexdigest()[:8]}"


def list_key(id: str) -> str:
    """What stands for a document in every list that names it.

    That is its id, unless the id is made of a column and a digest of the URL: then the digest.
    """
    found = re.fullmatch("[0-9]+_([0-9a-f]{16})", id)
    return found[1] if found else id


@dataclass(frozen=True, slots=True)
class Listing:
    """One column's whole list, as list keys."""

    reading: str
    """Which reading of the lists it comes from."""
    listed: frozenset[str] = frozenset()
    left: frozenset[str] = frozenset()
    """What the list had once, and has no more."""
    left_at: Mapping[str, str] = field(default_factory=dict)
    """The `stamp` of the reading that first missed each of those."""
    rows: frozenset[str] = frozenset()
    """A checksum of what each row says."""
    unlinked: Mapping[str, str] = field(default_factory=dict)
    """The title of each row that has no link, by its checksum."""
    proof: Proof = "rows"
    capped: bool = False
    """Whether the site seems to show only so many of the newest rows."""
    size: int | None = None
    """Its length by the site's count."""
    oldest: str = ""
    read_whole_on: str = ""
    """The last day on which every page of it was read."""

    @property
    def is_proven(self) -> bool:
        """Whether a document that is not in it can be taken for withdrawn."""
        return self.proof != "none" and not self.capped


class Checked(NamedTuple):
    """A list as it stood in the last run that went on to fetch all that was due."""

    day: str
    rows: frozenset[str]


@dataclass(frozen=True)
class Inventory:
    """What the archive holds of one spider, and what the site lists, at one moment."""

    documents: Mapping[str, Known]
    """By list key."""
    listings: Mapping[int, Listing]
    dead_links: frozenset[str] = frozenset()
    """The listed pages, unlinked rows and files that an operator has confirmed to lead nowhere."""
    not_found: Mapping[str, str] = field(default_factory=dict)
    """By list key, the `stamp` since which a listed page has answered 404."""
    checked: Mapping[int, Checked] = field(default_factory=dict)
    moved: Mapping[str, str] = field(default_factory=dict)
    """For the list key of a document's later address, the key under which it is archived."""
    outdated: frozenset[str] = frozenset()
    """The list keys of those addresses of moved documents that no list names."""
    broken_files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By list key, the URLs of the files that last failed, each with the reading that first did."""

    def key(self, id: str) -> str:
        """The list key by which this inventory knows a document, at whichever address."""
        return self.moved.get(key := list_key(id), key)

    def with_moves(self, moves: Mapping[str, str]) -> "Inventory":
        """Two addresses that are listed at once are two documents, whatever they were before."""
        taken, moved = set(self._listed), dict[str, str]()
        for later, first in moves.items():
            if later not in self.documents and not (later in self._listed and first in taken):
                moved[later] = first
                taken.update([first] * (later in self._listed))
        listings = {column: _renamed(each, moved) for column, each in self.listings.items()}
        outdated = frozenset({*moved, *moved.values()} - self._listed)
        return replace(self, listings=listings, moved=moved, outdated=outdated)

    def is_current(self, id: str) -> bool:
        """Whether the document is archived, and not withdrawn."""
        known = self.documents.get(self.key(id))
        return known is not None and not known.withdrawn

    def is_listed(self, id: str) -> bool:
        return self.key(id) in self._listed

    def not_found_since(self, id: str) -> str:
        return self.not_found.get(self.key(id), "")

    def unlisted_since(self, id: str) -> str:
        return max((x.left_at.get(self.key(id), "") for x in self.listings.values()), default="")

    def may_withdraw(self, id: str) -> bool:
        """Whether the document's lists are trusted enough to withdraw it.

        Not if a list that has, or had, the document lacks a proof or looks capped.
        """
        key = self.key(id)
        return all(x.is_proven for x in self.listings.values() if key in x.listed or key in x.left)

    def has_left(self, id: str) -> bool:
        """Whether a list had the document once, and surely none has it now."""
        key = self.key(id)
        had_it = any(key in x.left for x in self.listings.values())
        is_gone = had_it and key not in self._listed and self.may_withdraw(key)
        return is_gone or list_key(id) in self.outdated

    @cached_property
    def _listed(self) -> frozenset[str]:
        return frozenset().union(*(listing.listed for listing in self.listings.values()))


@dataclass(frozen=True, slots=True)
class ListPart:
    """A stretch of a list's rows, up to `end`, that one `attempt` has read; see `Listing`."""

    attempt: str
    end: int
    keys: Sequence[str]
    rows: Sequence[str] = ()
    unlinked: Mapping[str, str] = field(default_factory=dict)


class Listings:
    """Keeps a spider's listings. Any worker may add a part of a list; the last one joins them."""

    def __init__(self, store: DocumentStore, spider: str) -> None:
        self._store, self._spider = store, spider

    def inventory(self) -> Inventory:
        known = self._store.known(Filter(sites=(self._spider,), withdrawn=None))
        notes = self._store.notes()
        dead_links = frozenset(json.loads(notes.get(f"dead-links:{self._spider}", "[]")))
        not_found = self._by_key("not-found", notes)
        documents = {list_key(each.id): each for each in known}
        checked = {column: Checked(**note) for column, note in self._by_column("checked", notes)}
        inventory = Inventory(documents, self.listings(notes), dead_links, not_found, checked)
        broken = {key: json.loads(x) for key, x in self._by_key("broken-files", notes).items()}
        return replace(inventory, broken_files=broken).with_moves(self._by_key("moved", notes))

    def set_moved(self, first: str, later: str) -> None:
        """Note that the document with the id `first` is now at an address with the id `later`."""
        self._store.set_note(f"moved:{self._spider}:{list_key(later)}", list_key(first))

    def listings(self, notes: Mapping[str, str] | None = None) -> dict[int, Listing]:
        found = self._by_column("list", self._store.notes() if notes is None else notes)
        return {column: Listing(**note) for column, note in found}

    def set_not_found(self, id: str, since: str) -> None:
        """An empty `since` says that the page is served again."""
        self._store.set_note(f"not-found:{self._spider}:{list_key(id)}", since)

    def set_broken_files(self, id: str, since: Mapping[str, str]) -> None:
        self._write("broken-files", list_key(id), since)

    def set_dead_links(self, keys: Iterable[str]) -> None:
        self._store.set_note(f"dead-links:{self._spider}", json.dumps(sorted(keys)))

    def added(self, column: int) -> frozenset[str]:
        """The list keys that the site has added to a column since its list was first read."""
        note = self._store.notes().get(f"added:{self._spider}:{column}", "{}")
        return frozenset(json.loads(note).get("keys", ()))

    def held_back(self) -> list[HeldBack]:
        """The withdrawals and dead links that the last run left for an operator to confirm."""
        note = self._store.notes().get(f"to-confirm:{self._spider}", "[]")
        return [HeldBack(**each) for each in json.loads(note)]

    def set_held_back(self, held_back: Iterable[HeldBack]) -> None:
        self._store.set_note(f"to-confirm:{self._spider}", json.dumps([*map(asdict, held_back)]))

    def set_checked(self, column: int, checked: Checked) -> None:
        self._write("checked", column, checked._asdict())

    def add_part(self, column: int, start: int, part: ListPart) -> None:
        self._write("list-part", f"{column}:{start}", asdict(part))

    def join_parts(
        self, column: int, ending: Listing, *, attempt: str, end: int, whole: bool
    ) -> bool:
        """Make the attempt's parts the column's listing. False if this archive lacks one.

        `ending` has the reading, the proof and the size. Unless the attempt read the `whole` list,
        its parts are added to the last listing.
        """
        notes, parts = self._store.notes(), list[ListPart]()
        while (position := parts[-1].end if parts else 0) < end:
            note = json.loads(notes.get(f"list-part:{self._spider}:{column}:{position}", "{}"))
            if note.get("attempt") != attempt:
                return False
            parts.append(ListPart(**note))
        if not (last := self.listings(notes).get(column)):  # An archive may be older than these.
            known = self._store.known(Filter(columns=(column,), sites=(self._spider,)))
            last = Listing("", frozenset(list_key(each.id) for each in known))
        added = {key for part in parts for key in part.keys} - last.listed - last.left
        if last.reading and 0 < len(added) <= _NEW_ROWS:
            self._write("added", column, {"keys": self.added(column) | added})
        self._write("list", column, asdict(_joined(last, ending, parts, whole=whole)))
        return True

    def _write(self, kind: str, place: int | str, note: Mapping[str, Any]) -> None:
        self._store.set_note(f"{kind}:{self._spider}:{place}", json.dumps(note, default=sorted))

    def _by_key(self, kind: str, notes: Mapping[str, str]) -> dict[str, str]:
        prefix = f"{kind}:{self._spider}:"
        return {x.removeprefix(prefix): notes[x] for x in sorted(notes) if x.startswith(prefix)}

    def _by_column(self, kind: str, notes: Mapping[str, str]) -> Iterator[tuple[int, Any]]:
        for name, text in notes.items():
            prefix, _, column = name.rpartition(":")
            if prefix == f"{kind}:{self._spider}":
                note = json.loads(text)
                sets = {k: frozenset(v) for k, v in note.items() if isinstance(v, list)}
                yield int(column), note | sets


def _renamed(listing: Listing, moved: Mapping[str, str]) -> Listing:
    listed = frozenset(moved.get(key, key) for key in listing.listed)
    by_time = sorted(listing.left_at.items(), key=lambda pair: pair[1])
    return replace(
        listing,
        listed=listed,
        left=frozenset(moved.get(key, key) for key in listing.left) - listed,
        left_at={moved.get(key, key): at for key, at in by_time},
    )


def _joined(last: Listing, ending: Listing, parts: list[ListPart], *, whole: bool) -> Listing:
    keys = [key for part in parts for key in part.keys]
    if whole:
        # A list whose oldest row drops out while its length stays is capped, at whatever length.
        slid = last.capped or (last.oldest not in keys and not last.listed.issuperset(keys))
        capped = ending.capped or bool(slid and last.oldest and last.size == ending.size)
        oldest, today = "".join(keys[-1:]), now().date().isoformat()
        base = replace(ending, capped=capped, oldest=oldest, read_whole_on=today)
    else:
        base = replace(last, reading=ending.reading, size=ending.size)
    listed = base.listed.union(keys)
    left = (last.listed | last.left) - listed
    return replace(
        base,
        listed=listed,
        left=left,
        left_at={key: last.left_at.get(key) or stamp() for key in left},
        rows=base.rows.union(row for part in parts for row in part.rows),
        unlinked={**base.unlinked, **{k: v for part in parts for k, v in part.unlinked.items()}},
    )
