"""Reads a form's fields, searching its files only for their ends."""

from stoker.protocols.errors import bad_request
from stoker.protocols.exchange import parse_header

MAX_FIELDS = 64
MAX_TEXT_BYTES = 64 << 10
_MAX_HEAD_BYTES = 4096


def is_form(content_type: str) -> bool:
    return content_type.lower().startswith("multipart/form-data")


def read_form(body: bytes, content_type: str) -> dict[str, memoryview]:
    """The last value of each field."""
    boundary = parse_header(content_type)[1].get("boundary") if is_form(content_type) else None
    if not boundary:
        raise bad_request("Send a form, with `Content-Type: multipart/form-data; boundary=...`, as `curl -F` does.")
    delimiter = b"\r\n--" + boundary.encode("latin-1", "replace")
    fields: dict[str, memoryview] = {}
    end = -2 if body.startswith(delimiter[2:]) else body.find(delimiter)
    for _ in range(MAX_FIELDS + 1):
        start = end + len(delimiter)
        if end != -1 and body.startswith(b"--", start):
            return fields
        head_end = body.find(b"\r\n\r\n", start, start + _MAX_HEAD_BYTES) if end != -1 else -1
        end = body.find(delimiter, head_end + 2) if head_end != -1 else -1
        if end == -1:
            raise bad_request("The form is cut short, or its boundary is not the one that Content-Type names.")
        fields[_field_name(body[start:head_end])] = memoryview(body)[head_end + 4 : end]
    raise bad_request(f"The form has more than {MAX_FIELDS} fields.")


def text(form: dict[str, memoryview], name: str) -> str:
    """Empty if there is no such field."""
    value = form.get(name, b"")
    if len(value) > MAX_TEXT_BYTES:
        raise bad_request(f"The field {name} is over {MAX_TEXT_BYTES >> 10} KiB.")
    return bytes(value).decode(errors="replace")


def _field_name(head: bytes) -> str:
    for line in head.decode("latin-1").split("\r\n"):
        name, _, value = line.partition(":")
        if name.lower() == "content-disposition":
            return parse_header(value)[1].get("name", "")
    return ""
