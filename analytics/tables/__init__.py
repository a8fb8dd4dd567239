"""The tables of a report, and their Markdown and LaTeX renderers."""
