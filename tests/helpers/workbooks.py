"""Builds a workbook that compares translation engines, laid out as users keep one."""

import io

import xlsxwriter

from adequa.formats.tables.source import Upload

ENGINES = ("DeepL", "Google", "Microsoft")


def build_engines_workbook(rows):
    """Return a workbook with a cover sheet, a larger German sheet, a Spanish sheet and a price sheet.

    Each table has a title row and note columns. The Spanish sheet has `rows` data rows.
    """
    buffer = io.BytesIO()
    with xlsxwriter.Workbook(buffer, {"in_memory": True}) as workbook:
        workbook.add_worksheet("Read me").write_column(
            0, 0, ["Engine evaluation", "Source", "The help centre"]
        )
        for title, row_count, template in (
            ("EN-DE", rows + 5, "Satz {}, Fassung {}."),
            ("EN-ES", rows, "Frase {}, versión {}."),
        ):
            sheet = workbook.add_worksheet(title)
            sheet.merge_range(0, 0, 0, 4, f"Engine comparison, {title}")
            sheet.write_row(2, 0, ["ID", "English", *ENGINES, "Notes", "Checked by"])
            for row_number in range(1, row_count + 1):
                comment_cells = ["Mind the brand name", "QA"] if row_number % 7 == 1 else []
                sheet.write_row(
                    row_number + 2,
                    0,
                    [
                        f"S-{row_number}",
                        f"Sentence {row_number}.",
                        *(template.format(row_number, v) for v in range(3)),
                        *comment_cells,
                    ],
                )
            sheet.write(row_count + 4, 0, f"Total: {row_count} strings")
        workbook.add_worksheet("Prices").write_row(0, 0, ["Engine", "Price"])
    return Upload("Engines Q1.xlsx", buffer.getvalue())
