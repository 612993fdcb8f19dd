"""Rolls an interrupted SQLite transaction back in memory. SQLite itself can do that only by writing to the file."""

from __future__ import annotations

import struct

MAGIC = bytes.fromhex("d9d505f920a163d7")
HEADER = struct.Struct(">8s5I")  # sqlite.org/fileformat2.html, "The Rollback Journal"


def rolled_back(database: bytes, journal: bytes) -> bytes:
    """The journal is a row of segments, each a header and the earlier content of some pages."""
    image, at = bytearray(database), 0
    while journal.startswith(MAGIC, at) and at + HEADER.size <= len(journal):
        _, count, nonce, earlier_pages, sector, size = HEADER.unpack_from(journal, at)
        if not sector or not size:
            break
        del image[earlier_pages * size :]
        at += sector
        for _ in range(count):
            entry, at = journal[at : at + size + 8], at + size + 8
            number, page, checksum = int.from_bytes(entry[:4]), entry[4:-4], int.from_bytes(entry[-4:])
            if len(page) < size or not number or checksum != (nonce + sum(page[size - 200 : 0 : -200])) % 2**32:
                return bytes(image)  # it was cut off here, before the database's own pages were touched
            if number <= earlier_pages:
                image[(number - 1) * size : number * size] = page
        at += -at % sector
    return bytes(image)
