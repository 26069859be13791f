"""Refuse a report before any work is done. Nothing heavy is imported here."""

from hornbeam.errors import require_extra
from hornbeam.files import FilePath, check_writable


def check_report(path: FilePath) -> None:
    require_extra("plot", "matplotlib", "jinja2", purpose="A report")
    check_writable(path)
