"""pydicom inflates a deflated file whole before it reads one tag, so a small file could take gigabytes."""

import zlib
from pathlib import Path

from pydicom import uid
from pydicom.filereader import read_dataset, read_preamble

from cbct2ct.io.limits import check_inflated_size

CHUNK_BYTES = 1 << 14  # inflates to 17 MB at most


def check_deflated(path: Path) -> None:
    with path.open("rb") as file:
        if uid.DeflatedExplicitVRLittleEndian.encode() not in file.read(CHUNK_BYTES):
            return
        file.seek(0)
        read_preamble(file, force=True)
        meta = read_dataset(file, False, True, stop_when=lambda tag, vr, length: tag.group != 2)
        if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
            return
        stream, stored, inflated = zlib.decompressobj(-zlib.MAX_WBITS), path.stat().st_size, 0
        while not stream.eof and (chunk := file.read(CHUNK_BYTES)):
            inflated += len(stream.decompress(chunk))
            check_inflated_size(inflated, stored)
