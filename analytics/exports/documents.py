"""List the export files that are rendered from reports: the methods text, tables, figures and the offline report."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache, partial
from pathlib import Path

from django.utils.text import slugify

from analytics.document import ReportSection, render_offline_html
from analytics.figures.report import FIGURE_FORMATS
from analytics.methods_latex import BIBLIOGRAPHY_NAME, render_bibtex, render_methods_latex
from analytics.report import Report
from analytics.results import StudyResults
from analytics.tables.compact import build_compact_tables
from analytics.tables.latex import render_compact_latex, render_latex, render_latex_document
from analytics.tables.table import Table
from analytics.tables.text import render_markdown

BIBTEX_FILE = f"{BIBLIOGRAPHY_NAME}.bib"
TEXT_FILES = ("methods.txt", "methods.tex", BIBTEX_FILE, "tables.tex", "tables.md", "report.html")
GRID_KEY_PATTERN = re.compile(r"alphas-\d+")
# The only table that has content without votes.
DIVERSITY_KEY = "diversity"
MAX_SECTION_KEY_LENGTH = 50


class DocumentKind(StrEnum):
    METHODS = "methods"
    COMPACT_TABLE = "compact_table"
    TABLE = "table"
    ALL_TABLES = "all_tables"
    FIGURE = "figure"
    REPORT = "report"


@dataclass(frozen=True)
class Document:
    kind: DocumentKind
    # Relative to the export's directory.
    path: str
    title: str
    render_content: Callable[[], str | bytes]
    # A document without content is neither listed nor written, but its URL still works.
    has_content: bool = True

    @property
    def name(self) -> str:
        """The name in its download URL."""
        return self.path.rpartition("/")[2]

    def render(self) -> bytes:
        content = self.render_content()
        return content.encode() if isinstance(content, str) else content


def list_study_documents(results: StudyResults) -> list[Document]:
    methods = results.methods
    return [
        Document(DocumentKind.METHODS, "methods.tex", "LaTeX", partial(render_methods_latex, methods)),
        Document(DocumentKind.METHODS, BIBTEX_FILE, "BibTeX", partial(render_bibtex, methods)),
        Document(DocumentKind.METHODS, "methods.txt", "Plain text", lambda: methods + "\n"),
        *_list_report_documents(results.section.title, list(results.sections.values())),
    ]


def list_file_documents(title: str, titled_reports: list[tuple[str, Report]]) -> list[Document]:
    """List the documents of the reports on a vote file. With several reports, each name starts with a key."""
    sections = [ReportSection.from_report(*titled_report) for titled_report in titled_reports]
    if len(sections) > 1:
        # A title is a user's text, so its slug may be empty or equal to another.
        keys = [slugify(section.title)[:MAX_SECTION_KEY_LENGTH] for section in sections]
        if len(set(filter(None, keys))) < len(keys):
            keys = [f"{number}-{key}".rstrip("-") for number, key in enumerate(keys, 1)]
        sections = [section.add_criterion(key, "") for key, section in zip(keys, sections, strict=True)]
    return _list_report_documents(title, sections)


def write_documents(documents: list[Document], output_directory: Path) -> list[str]:
    """Write the documents that have content, and return their relative paths."""
    documents = [document for document in documents if document.has_content]
    for document in documents:
        (output_directory / document.path).parent.mkdir(exist_ok=True)
        (output_directory / document.path).write_bytes(document.render())
    return [document.path for document in documents]


def _list_report_documents(title: str, sections: Sequence[ReportSection]) -> list[Document]:
    all_tables = [(section, table) for section in sections for table in section.tables]
    tables = [table for section, table in all_tables if _has_content(section, table)]
    table_documents = [document for section in sections for document in _iter_table_documents(section)]

    def render_all_latex() -> str:
        documents = [document for document in table_documents if document.has_content] or table_documents
        return render_latex_document(document.render().decode() for document in documents)

    def render_all_markdown() -> str:
        return "\n".join(map(render_markdown, tables or [table for _, table in all_tables]))

    has_votes = any(len(section.report.votes) for section in sections)
    return [
        *table_documents,
        Document(DocumentKind.ALL_TABLES, "tables.tex", "LaTeX", render_all_latex, bool(tables)),
        Document(DocumentKind.ALL_TABLES, "tables.md", "Markdown", render_all_markdown, bool(tables)),
        *(document for section in sections for document in _iter_figure_documents(section)),
        Document(
            DocumentKind.REPORT, "report.html", "Report", partial(render_offline_html, title, sections), has_votes
        ),
    ]


def _has_content(section: ReportSection, table: Table) -> bool:
    return len(section.report.votes) > 0 or table.key == DIVERSITY_KEY


def _iter_table_documents(section: ReportSection) -> Iterator[Document]:
    """Each caches its text, which tables.tex repeats."""
    report, key = section.report, section.criterion_key
    prefix, suffix = (f"{key}-", f" ({key})") if key else ("", "")
    if len(report.votes):
        keys = [table.key.removeprefix(prefix) for table in section.tables]
        for table in build_compact_tables(report, list(filter(GRID_KEY_PATTERN.fullmatch, keys))):
            named_table = replace(table, key=prefix + table.key, title=table.title + suffix)
            render = cache(partial(render_compact_latex, named_table))
            yield Document(DocumentKind.COMPACT_TABLE, f"tables/{named_table.key}.tex", named_table.title, render)
    # In name order, so that a condition has the same letter in the tables of every criterion.
    labels = [condition.label for condition in report.votes.get_conditions()]
    for table in section.tables:
        path, render = f"tables/{table.key}.tex", cache(partial(render_latex, table, labels))
        yield Document(DocumentKind.TABLE, path, table.title, render, _has_content(section, table))


def _iter_figure_documents(section: ReportSection) -> Iterator[Document]:
    suffix = f" ({section.criterion_key})" if section.criterion_key else ""
    for figure in section.figures:
        for file_format in FIGURE_FORMATS:
            path, render = f"figures/{figure.key}.{file_format}", partial(figure.render, file_format)
            yield Document(DocumentKind.FIGURE, path, figure.title + suffix, render, len(section.report.votes) > 0)
