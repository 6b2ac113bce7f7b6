"""Inputs and answers for studies whose tasks are whole documents."""

import re

from adequa.studies.input_files import InputFiles
from helpers.studies import build_text_upload


def build_document_inputs(lengths, systems="ABC", shared=(), first_document=0):
    """Return input files for documents of `lengths` segments. Each text names its document and index.

    At the indices in `shared`, all systems have the same translation.
    """
    keys = [(n, index) for n, length in enumerate(lengths, first_document) for index in range(length)]

    def translate(system, document, index):
        words = " ".join(f"w{document}x{index}y{n}" for n in range(6))
        return f"By {'all' if index in shared else system} {words}."

    return InputFiles(
        source=build_text_upload(*(f"Documento {n}, frase {index}." for n, index in keys)),
        systems={name: build_text_upload(*(translate(name, *key) for key in keys)) for name in systems},
        reference=build_text_upload(*(f"Reference {n} {index}." for n, index in keys)),
        documents=build_text_upload(*(f"document {n}" for n, _ in keys)),
    )


def parse_segment(item):
    """Return the (document, index) of a task's `item`."""
    return tuple(map(int, re.findall(r"\d+", item["source"])))


def parse_system(item):
    return item["translation"].split()[1]
