"""Renders study results as tables, charts and self-contained HTML reports."""
