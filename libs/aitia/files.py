"""Users' files in and out: gzip, a size limit, and writes that never leave half a file."""

import gzip
import io
import os
import secrets
import shutil
import zlib
from os import PathLike
from pathlib import Path

from aitia.errors import InputError, TooLarge, located

FilePath = str | PathLike[str]

MAX_FILE_BYTES = 256 * 2**20
ZIP_MAGIC = b"PK\x03\x04"  # which a workbook starts with
_GZIP_MAGIC = b"\x1f\x8b"
_NOT_TEXT = {
    (b"\xff\xfe", b"\xfe\xff"): "this is UTF-16, which Excel calls Unicode Text; save the file as UTF-8",
    (ZIP_MAGIC,): "this is a workbook or a zip archive, where text is expected",
    (b"\xd0\xcf\x11\xe0",): "this is an .xls file or has a password; save it as plain .xlsx or as CSV UTF-8",
}


def extension(path: FilePath) -> str:
    """The lower-case suffix that names the format, looking past `.gz`."""
    return Path(Path(path).name.lower().removesuffix(".gz")).suffix


def unpack(data: bytes, limit: int = MAX_FILE_BYTES) -> bytes:
    """`data`, decompressed if it is gzip; refused once it passes `limit` bytes."""
    if len(data) <= limit and data.startswith(_GZIP_MAGIC):
        try:
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(limit + 1)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"damaged gzip data: {error}") from None
    if len(data) > limit:
        raise TooLarge(f"larger than the limit of {limit / 2**20:g} MB")
    return data


def decode(data: bytes) -> str:
    """UTF-8 text, with or without a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        for starts, reason in _NOT_TEXT.items():
            if data.startswith(starts):
                raise InputError(reason) from None
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError("not UTF-8 text; save the file as UTF-8", line=line) from None


def read_bytes(path: FilePath, limit: int = MAX_FILE_BYTES) -> bytes:
    """The content of a plain or gzipped file."""
    with located(path):
        try:
            with Path(path).open("rb") as stream:
                return unpack(stream.read(limit + 1), limit)
        except OSError as error:
            raise InputError(f"cannot read: {error.strerror}") from None


def read_text(path: FilePath, limit: int = MAX_FILE_BYTES) -> str:
    with located(path):
        return decode(read_bytes(path, limit))


def write_bytes(path: FilePath, data: bytes) -> None:
    """Replace `path` whole or not at all; a name ending in `.gz` is compressed."""
    target = Path(path)
    content = gzip.compress(data, mtime=0) if target.suffix.lower() == ".gz" else data
    try:
        if target.exists() and not target.is_file():  # such as a pipe, which a new file must not replace
            target.write_bytes(content)
        else:
            _replace(Path(os.path.realpath(target)), content)
    except OSError as error:
        raise InputError(f"cannot write: {error.strerror}", file=path) from None


def _replace(target: Path, content: bytes) -> None:
    draft = target.parent / f".{target.name}.{secrets.token_hex(4)}"
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)  # a private file stays private
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
