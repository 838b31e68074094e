"""The kinds of report file."""

from collections.abc import Callable
from pathlib import Path

from rarecast._core.errors import UsageError
from rarecast._evaluation.results import Evidence
from rarecast._render.data import evidence_dict, json_text


def report_writer(path: Path) -> Callable[[Evidence], str]:
    """Return what writes the format that the file's name asks for."""
    match path.suffix.lower():
        case ".html" | ".htm":
            from rarecast._render.page import report_page

            return report_page
        case ".md":
            from rarecast._render.markdown import report_markdown

            return report_markdown
        case ".json":
            return lambda evidence: json_text(evidence_dict(evidence)) + "\n"
    raise UsageError(f"{path}: a report's name must end in .html, .json or .md.")
