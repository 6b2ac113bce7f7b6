// Inline codes (tags and placeholders) and glossary terms within a text. The server supplies their offsets.
import { createUserText, getLanguageAttributes, h } from "../dom.js";
import { t } from "../strings.js";
import { sliceShapedText } from "./shaping.js";

/** Return the ranges of the codes and terms in the text `side` of `item`, each with its CSS class. Codes come first. */
export const getDecorations = (item, side) => [
  ...(item.codes?.[side] ?? []).map(([start, end]) => ({ start, end, className: "code" })),
  ...((side === "source" && item.terms) || []).map(({ start, end }) => ({ start, end, className: "term" })),
];

export const findDecoration = (decorations, offset) => decorations.find(({ start, end }) => start <= offset && offset < end);

/** Return the children of an element that shows the text `side` of `item`, or the part from `start` to `end`. */
export function renderDecoratedText(item, side, { start = 0, end = Infinity } = {}) {
  const codePoints = [...(item[side] ?? "")];
  const decorations = getDecorations(item, side);
  const innerOffsets = decorations.flatMap((range) => [range.start, range.end]).filter((offset) => start < offset && offset < Math.min(end, codePoints.length));
  const offsets = [...new Set([start, ...innerOffsets])].sort((a, b) => a - b);
  return offsets.map((offset, index) => {
    const text = sliceShapedText(codePoints, offset, offsets[index + 1] ?? end);
    const decoration = findDecoration(decorations, offset);
    return decoration ? h("span", { class: decoration.className }, text) : text;
  });
}

/** Render each glossary term in the source of `item` beside its approved translations. Returns nothing without terms. */
export function renderTermList({ source, target }, { terms = [] }) {
  const renderTerm = ({ term, translations, notes }) =>
    h(
      "div",
      {},
      h("dt", { translate: "no" }, h("bdi", { class: "term", ...getLanguageAttributes(source) }, term)),
      translations.map((text) => h("dd", { class: "approved", translate: "no" }, h("bdi", getLanguageAttributes(target), text))),
      notes.map((note) => createUserText("dd", { class: "muted definition" }, note)),
    );
  const distinctTerms = [...new Map(terms.map((entry) => [entry.term, entry])).values()];
  return terms.length ? [h("div", { class: "glossary" }, h("h3", {}, t("task.glossary")), h("dl", {}, distinctTerms.map(renderTerm)))] : [];
}
