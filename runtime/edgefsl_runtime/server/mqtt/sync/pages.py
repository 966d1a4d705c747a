"""Cutting a ledger into pages, each of them a ledger itself.

Brokers limit a message to a megabyte or two, and hang up on a larger one. An edit also sends only the pages it touches.
"""

import itertools
import sys
from collections.abc import Mapping

from edgefsl_runtime.gallery.fields.versions import FIELD
from edgefsl_runtime.gallery.ledger import Entry, Ledger, newer

PAGE_BYTES = 256 * 2**10


def revise(pages: Mapping[int, Ledger], ledger: Ledger, most_bytes: int = sys.maxsize) -> dict[int, Ledger]:
    """The pages to send, in order, so that `pages` hold all of `ledger` and nothing that it has outdated.

    What is new goes first, and on one page if it fits, so that other devices get an edit in one piece.
    """
    kept = {}
    for number, page in pages.items():
        outdated = newer({key: ledger[key] for key in page if key in ledger}, page)
        kept[number] = {key: entry for key, entry in page.items() if key not in outdated}
    held = {key: entry for page in kept.values() for key, entry in page.items()}
    revised, most_bytes = {}, min(most_bytes, PAGE_BYTES)
    sizes = {number: _size(page) for number, page in kept.items()}
    for part in _cut(newer(ledger, held), most_bytes):
        room = most_bytes - _size(part)
        # Later pages are the emptier ones.
        roomy = (number for number in sorted(kept, reverse=True) if sizes[number] <= room)
        number = next(itertools.chain(roomy, (number for number in itertools.count() if number not in kept)))
        revised[number] = kept[number] = kept.get(number, {}) | part
        sizes[number] = _size(kept[number])
    return revised | {number: page for number, page in kept.items() if page != pages.get(number)}


def _cut(entries: Ledger, most_bytes: int) -> list[Ledger]:
    """Pairings come before those that were broken, so that a renamed view is never without a name. Fields follow."""
    parts: list[Ledger] = []
    room = 0
    for key, entry in sorted(entries.items(), key=lambda item: (item[0].startswith(FIELD), item[1].version % 2 == 0)):
        if (room := room - _bytes(entry)) < 0:
            parts.append({})
            room = most_bytes - _bytes(entry)
        parts[-1][key] = entry
    return parts


def _size(page: Ledger) -> int:
    return sum(map(_bytes, page.values()))


def _bytes(entry: Entry) -> int:
    """About what it takes in a message."""
    if entry.field:
        return 40 + len("".join(entry.field).encode())
    return 65 + len(entry.pairing.name.encode()) if entry.pairing else 55
