"""Export of reports and table rows to files."""

from regstudio.export.report import REPORT_FORMATS, get_report_format, write_report

__all__ = ["REPORT_FORMATS", "get_report_format", "write_report"]
