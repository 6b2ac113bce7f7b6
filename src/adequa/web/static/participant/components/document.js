// The view of a whole document: a row for each segment, with the source beside its translations. Only the current row
// has controls, so the cost of a page and of an answer stays low for a long document.
import { createButton, h } from "../dom.js";
import { formatItemLabel } from "../steps/tabs.js";
import { getLanguageName, getLetter, t } from "../strings.js";
import { renderDecoratedText } from "./codes.js";
import { renderText } from "./passage.js";
import { getSeverityTone } from "./typology.js";

/** Return the translation of `member` as strings and marked elements. A character in several `spans` shows the highest severity. */
function highlightSpans(member, spans, severities) {
  const offsets = [...new Set([0, [...member.translation].length, ...spans.flatMap(({ start, end }) => [start, end])])].sort((a, b) => a - b);
  return offsets.slice(1).map((end, index) => {
    const piece = renderDecoratedText(member, "translation", { start: offsets[index], end });
    const covering = spans.filter((span) => span.start <= offsets[index] && end <= span.end);
    const severity = severities.findLast((name) => covering.some((span) => span.severity === name));
    return covering.length ? h("span", { "data-mark": getSeverityTone(severities, severity) ?? "open" }, piece) : piece;
  });
}

/** Create the worksheet's view; steps/tabs.js documents the interface. `saveStatus` shows the state of the draft. */
export function createSegmentTable({ study, items, title, status, notice, itemCard, actionRow, saveStatus, openItem, getItemState }) {
  const originals = [study.against !== "reference" && ["source", study.source], study.against !== "source" && ["reference", study.target]].filter(Boolean);
  const getMembers = (item) => item.members ?? [item];
  const columnCount = 1 + Math.max(...items.flatMap(getMembers).map((member) => member.column ?? 0));
  const columns = Array.from({ length: columnCount }, (_, column) => column);
  const editor = h("div", { class: "editor", tabindex: -1, role: "group" }, itemCard, actionRow);
  const rows = items.map((_, index) => h("li", { onclick: () => index === currentIndex || openItem(index) }));
  let currentIndex;
  let anchorTop;

  function renderTranslation(item, column, value) {
    const member = getMembers(item).find((each) => (each.column ?? 0) === column);
    if (!member) return h("div", { class: "cell" });
    const answer = (item.members ? value[member.id] : value) ?? {};
    const spans = ((answer.spans === undefined ? member.spans : answer.spans) ?? []).filter((span) => !span.side);
    const marked = spans.filter((span) => span.start !== null);
    const content = answer.edit ?? (marked.length ? highlightSpans(member, marked, study.severities) : undefined);
    const scores = [...Object.values(answer.scores ?? {}), answer.rank].filter((score) => score != null);
    return h(
      "div",
      { class: "cell", "data-letter": columnCount > 1 && getLetter(column) },
      renderText({ ...member, translation: answer.edit ?? member.translation }, "translation", study.target, {}, content),
      marked.length < spans.length && h("span", { class: "badge" }, t("marking.omission")),
      scores.length > 0 && h("span", { class: "badge score", dir: "ltr" }, scores.join(" · ")),
    );
  }

  function renderRow(index) {
    const state = getItemState(index);
    const button = createButton([String(index + 1), state.isRated && h("span", {}, "✓")], null, "number");
    button.setAttribute("aria-label", formatItemLabel(index, state));
    rows[index].className = state.isRated ? "segment rated" : "segment";
    rows[index].replaceChildren(
      button,
      ...originals.map(([field, language]) => h("div", { class: "cell original" }, renderText(items[index], field, language))),
      ...columns.map((column) => renderTranslation(items[index], column, state.value)),
    );
  }

  function prepareItem(index) {
    anchorTop = rows[index].isConnected ? rows[index].getBoundingClientRect().top : undefined;
  }

  function showItem(index) {
    const previousIndex = currentIndex;
    currentIndex = index;
    rows[index].className = "segment open";
    rows[index].replaceChildren(editor);
    if (previousIndex !== undefined && previousIndex !== index) renderRow(previousIndex);
    editor.setAttribute("aria-label", title.textContent);
    editor.dataset.number = index + 1;
    requestAnimationFrame(makeSourceScrollable);
    // A resumed document opens at its current segment, once the page shows it.
    if (editor.isConnected) revealEditor();
    else if (index > 0) requestAnimationFrame(revealEditor);
  }

  /** Let the keyboard scroll a long source, whose height is limited on a phone. */
  function makeSourceScrollable() {
    const source = editor.querySelector(".passages.shared");
    if (source?.scrollHeight > source?.clientHeight) source.tabIndex = 0;
  }

  function revealEditor() {
    editor.focus({ preventScroll: true });
    // Closing the previous row must not move this one from under the pointer.
    if (anchorTop !== undefined) scrollBy(0, rows[currentIndex].getBoundingClientRect().top - anchorTop);
    editor.scrollIntoView({ block: editor.offsetHeight > 0.75 * innerHeight ? "start" : "nearest" });
  }

  const formatHeading = (field, language) => [t(`task.${field}`), getLanguageName(language)].filter(Boolean).join(" · ");
  const headings = [
    ...originals.map(([field, language]) => formatHeading(field, language)),
    ...columns.map((column) => (columnCount > 1 ? t("task.lettered", { letter: getLetter(column) }) : formatHeading("translation", study.target))),
  ];
  const table = h(
    "div",
    { class: headings.length > 2 ? "document wide" : "document" },
    h("div", { class: "segment headings small muted", "aria-hidden": true }, h("span", {}), headings.map((heading) => h("span", { class: "cell" }, heading))),
    h("ol", { "aria-label": t("task.items") }, rows),
  );
  const head = h("div", { class: "task-head document-head" }, title, status, saveStatus);
  return { elements: [head, notice, table], updateItem: (index) => index === currentIndex || renderRow(index), prepareItem, showItem };
}
