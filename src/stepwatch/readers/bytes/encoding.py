"""Bytes as text, however an editor, a shell or a spreadsheet saved them."""

MARK = "\ufeff"
_MARKED = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be", "utf-8")
_HEAD = 8192


def evident(data: bytes) -> str | None:
    """The encoding that a byte-order mark shows, or a NUL in every other byte."""
    for encoding in _MARKED:
        if data.startswith(MARK.encode(encoding)):
            return encoding
    head = data[:_HEAD]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) / 4 and min(even, odd) < len(head) / 20:
        return "utf-16-le" if odd > even else "utf-16-be"
    return None


def encoding_of(data: bytes) -> str:
    """The evident encoding, or else UTF-8 where that fits, or else Windows' Western one."""
    if found := evident(data):
        return found
    try:
        data.decode()
    except UnicodeDecodeError:
        return "cp1252"
    return "utf-8"


def decode(data: bytes) -> str:
    """Text with LF line ends and no byte-order marks, not even those that joining files leaves inside."""
    text = data.decode(encoding_of(data), errors="replace").replace(MARK, "")
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")
