"""Comparisons as one self-contained HTML page."""

from ldai.reports.html.page import render

__all__ = ["render"]
