"""Builders of localisation files, and a reader of the scorecard workbook."""

import polars as pl

from adequa.formats.tables.source import Upload


def build_xliff(units, name="app.xlf", pair=("en", "de")):
    """Return an XLIFF 1.2 upload whose body is the XML `units`."""
    text = (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">'
        f'<file original="strings" source-language="{pair[0]}" target-language="{pair[1]}">'
        f"<body>{units}</body></file></xliff>"
    )
    return Upload(name, text.encode())


def build_unit(source, target, unit_id=1, attributes="", children=""):
    return (
        f'<trans-unit id="{unit_id}" {attributes}><source>{source}</source><target>{target}</target>'
        f"{children}</trans-unit>"
    )


def read_sheet(workbook, name):
    return pl.read_excel(workbook, sheet_name=name).to_dicts()
