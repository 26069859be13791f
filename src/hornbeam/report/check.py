"""Refuse a report before any work is done. Nothing heavy is imported here."""

from hornbeam.errors import InputError, require_extra
from hornbeam.files import FilePath, check_writable, holds_data, read_head


def check_report(path: FilePath) -> None:
    require_extra("plot", "matplotlib", "jinja2", purpose="A report")
    check_writable(path)
    if holds_data(path) and ".htm" not in str(path).lower()[-6:] and b"<html" not in read_head(path, 200):
        raise InputError(f"{path}: exists and is no report, so it is not replaced. Choose another name.")
