"""Reader for WMT's XML test sets: documents with one `src`, any number of `ref`, and one `hyp` per system."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from lxml import etree

from adequa.errors import InputError
from adequa.formats.external.converted_table import (
    ConvertedTable,
    WarningCollector,
    add_line_column,
    build_converted_table,
    build_partial_table,
)
from adequa.formats.external.input_file import InputFile
from adequa.formats.external.language_choice import (
    get_pair_settings,
    normalize_language,
    select_language_pair,
)
from adequa.formats.external.xml_files import find_root_tag, parse_xml

Element = Any


def read_items(file: InputFile) -> ConvertedTable | None:
    """Read a test set, or return None for other XML. Segments are numbered as by WMT's `unwrap`."""
    name = file.decoded.name
    if find_root_tag(file.decoded)[0] != "dataset":
        return None
    parser = etree.XMLParser(resolve_entities=False, no_network=True)
    root = parse_xml(file.decoded, lambda content: etree.fromstring(content, parser))
    rated_tag = "hyp" if root.find(".//doc/hyp") is not None else "ref"
    pairs = [
        (_get_language(source), _get_language(output))
        for source in root.iterfind(".//doc/src")
        for output in source.getparent().iterfind(rated_tag)
    ]
    if not pairs:
        raise InputError(
            f"{name} has no <hyp> or <ref> beside a <src>. Use the file with the systems' outputs."
        )
    pair = select_language_pair(name, pairs, file.columns)
    warnings = WarningCollector(name, "line")
    partial_table = build_partial_table(
        name, "line", list(_build_rows(root, rated_tag, pair, warnings)), warnings
    )
    return replace(
        build_converted_table(partial_table, add_line_column(partial_table.table)),
        settings=get_pair_settings(*pair),
    )


def _build_rows(
    root: Element, rated_tag: str, pair: tuple[str, str], warnings: WarningCollector
) -> Iterator[dict[str, Any]]:
    segment_count = 0
    for source in root.iterfind(".//doc/src"):
        document = source.getparent()
        targets = [each for each in document if each.tag in ("hyp", "ref")]
        pair_targets = [each for each in targets if _get_language(each) == pair[1]]
        if _get_language(source) != pair[0] or (targets and not pair_targets):
            continue
        outputs = {_get_system(each): _get_texts(each) for each in pair_targets if each.tag == rated_tag}
        references = [_get_texts(each) for each in pair_targets if each.tag != rated_tag]
        if not outputs:
            warnings.add("left out, as no system translated this document", document.sourceline)
        elif rated_tag == "ref":
            warnings.add("the references are rated, as the file has no system output", document.sourceline)
        elif len(references) > 1:
            warnings.add("of several references, the first is used", document.sourceline)
        for segment in source.iter("seg"):
            segment_count += 1
            for system, texts in outputs.items():
                yield {
                    "line": segment.sourceline,
                    "system": system,
                    "segment": segment_count,
                    "document": document.get("id"),
                    "source": "".join(segment.itertext()),
                    "translation": texts.get(segment.get("id"), ""),
                    "reference": references[0].get(segment.get("id")) if references else None,
                    **{name: document.get(name) for name in ("domain",) if name in document.attrib},
                }


def _get_language(element: Element) -> str:
    return normalize_language(element.get("lang") or element.get("language"))


def _get_system(element: Element) -> str:
    return str(element.get("system") or f"{element.tag}{element.get('translator', '')}")


def _get_texts(element: Element) -> dict[str, str]:
    return {segment.get("id"): "".join(segment.itertext()) for segment in element.iter("seg")}
