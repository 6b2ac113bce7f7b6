// The control for marking error spans in a translation, with their severities and categories.
import { createButton, getLanguageAttributes, h } from "../dom.js";
import { announce } from "../feedback.js";
import { t } from "../strings.js";
import { getDecorations, renderDecoratedText } from "./codes.js";
import { renderPassage, renderText } from "./passage.js";
import { formatSeverity, getSeverityTone, renderCategoryMenu } from "./typology.js";
import { createTextSelector } from "./selection.js";

const getSide = (span) => span.side ?? "translation";
const sliceCodePoints = (text, { start, end }) => [...text].slice(start, end).join("");

/** Return whether spans can be marked in the source, as omissions or source errors. This requires categories. */
const canMarkSource = (study, item) => study.categories.length > 0 && Boolean(item.source?.trim());

/**
 * Create the control that shows the translation and fills in `spans`. If the study asks only for spans, they must be
 * confirmed. If the source is markable, `getSourceElement()` returns its element for the layout. With a `label`, the
 * control is one of several on a screen and contains its own copy of the source.
 */
export function createSpanControl(study, member, label) {
  const { severities, categories, snap, target } = study;
  const mustConfirm = !study.criteria.length && study.measure === "mqm";
  const isComplete = (span) => span.severity && (span.category || !categories.length);
  let sourceElement;

  function render({ answer, onChange, onCommit }) {
    // null means that every mark was removed, and that "no errors" is not yet confirmed.
    const spans = answer.spans === null ? [] : (answer.spans ?? structuredClone(member.spans));
    if (!mustConfirm) answer.spans = spans;
    const advice = h("p", { class: "advice small muted" });
    const translation = createMarkableText("translation", target, label ?? t("task.translation"));
    const source = canMarkSource(study, member) && createMarkableText("source", study.source, t("task.source"));
    sourceElement = source.text;
    const list = h("ul", { class: "errors" });
    const confirmButton = mustConfirm && createButton("", () => commitAnswer("button"), "small confirm");

    function createMarkableText(side, language, name) {
      const getSideSpans = () => spans.filter((span) => span.start !== null && getSide(span) === side);
      const selector = createTextSelector(member[side], {
        snap,
        decorations: getDecorations(member, side),
        boundaries: getSideSpans().flatMap(({ start, end }) => [start, end]),
        onSelect: (range, ...details) => onSelect(getSideSpans(), side === "source" ? { ...range, side } : range, ...details),
        onSelectionMove: (range, inputMethod) => onSelectionMove(sliceCodePoints(member[side], range), inputMethod),
      });
      const ariaAttributes = { tabindex: 0, role: "application", "aria-label": name, "aria-description": t("marking.keys") };
      const text = renderText(member, side, language, ariaAttributes, selector.pieces);
      text.classList.add("markable");
      selector.attachListeners(text);

      function highlightSpans() {
        const sideSpans = getSideSpans();
        selector.applyMarks(({ start, end }) => {
          const coveringSpans = sideSpans.filter((span) => span.start <= start && end <= span.end);
          const maxSeverity = severities.findLast((severity) => coveringSpans.some((span) => span.severity === severity));
          return coveringSpans.length ? (getSeverityTone(severities, maxSeverity) ?? "open") : null;
        });
      }

      return { text, highlightSpans };
    }

    function onSelectionMove(selectedText, inputMethod) {
      if (inputMethod === "key") announce(selectedText);
      const defaultKey = matchMedia("(pointer: coarse)").matches ? "marking.tap" : "marking.drag";
      advice.textContent = t({ touch: "marking.tapLast", key: "marking.keys" }[inputMethod] ?? defaultKey);
    }

    function onSelect(sideSpans, range, isOneToken, inputMethod) {
      const overlapsRange = (span) => span.start < range.end && range.start < span.end;
      const equalsRange = (span) => span.start === range.start && span.end === range.end;
      // With categories, a word can have several errors. Without them, selecting it again raises its severity.
      const existingSpan = sideSpans.findLast(categories.length ? (span) => equalsRange(span) && !isComplete(span) : isOneToken ? overlapsRange : equalsRange);
      if (!existingSpan) return addSpan(range, inputMethod);
      if (categories.length && inputMethod === "doubleClick") return;
      const nextSeverity = !categories.length && severities[severities.indexOf(existingSpan.severity) + 1];
      if (nextSeverity) existingSpan.severity = nextSeverity;
      else spans.splice(spans.indexOf(existingSpan), 1);
      updateSpanList(nextSeverity ? formatSeverity(nextSeverity) : t("marking.removed"));
    }

    const getSpanText = (span) => (span.start === null ? t("marking.omission") : sliceCodePoints(member[getSide(span)], span));

    function addSpan(range, inputMethod) {
      const span = { ...range, severity: categories.length ? null : severities[0], category: null };
      if (span.start === null || span.side) span.category = categories.find((name) => /(^|\/)omission$/i.test(name)) ?? null;
      const isCode = member.codes?.[getSide(span)].some(([start, end]) => start === span.start && end === span.end);
      if (isCode) span.category = categories.find((name) => /(^|\/)markup tag$/i.test(name)) ?? span.category;
      spans.push(span);
      updateSpanList(t("marking.added", { text: getSpanText(span) }));
      if (categories.length && inputMethod === "key") focus();
    }

    function updateSpanList(announcement) {
      list.replaceChildren(...spans.map(renderSpanRow));
      updateAnswer(announcement);
    }

    function updateAnswer(announcement, isConfirmed = false) {
      answer.spans = spans.length || isConfirmed || !mustConfirm ? spans : null;
      updateView();
      onChange(announcement);
    }

    function updateView() {
      translation.highlightSpans();
      source.highlightSpans?.();
      spans.forEach((span, index) => {
        list.children[index].classList.toggle("open", !isComplete(span));
        list.children[index].querySelector(".quote").dataset.mark = getSeverityTone(severities, span.severity) ?? "open";
      });
      if (!confirmButton) return;
      confirmButton.textContent = t(spans.length ? "marking.done" : "marking.none");
      confirmButton.setAttribute("aria-pressed", answer.spans?.length === 0);
    }

    function renderSpanRow(span, index) {
      const language = span.side ? study.source : target;
      const spanText = getSpanText(span);
      const setSpanField = (key, value) => {
        span[key] = value;
        updateAnswer();
      };
      const renderSeverityOption = (name) =>
        h(
          "label",
          { "data-tone": getSeverityTone(severities, name) },
          h("input", { type: "radio", name: `severity-${member.id}-${index}`, checked: span.severity === name, onchange: () => setSpanField("severity", name) }),
          formatSeverity(name),
        );
      const removeSpan = () => {
        spans.splice(index, 1);
        updateSpanList(t("marking.removed"));
        element.focus({ preventScroll: true });
      };
      return h(
        "li",
        {},
        h(
          "span",
          { class: "where" },
          span.side && h("span", { class: "muted" }, t("task.source"), " "),
          h("span", { class: "quote", ...(span.start !== null && { translate: "no", ...getLanguageAttributes(language) }) }, span.start === null ? spanText : renderDecoratedText(member, getSide(span), span)),
        ),
        h(
          "div",
          { class: "labels" },
          categories.length > 0 && renderCategoryMenu(categories, span.category, spanText, (name) => setSpanField("category", name)),
          h("div", { class: "severities", role: "radiogroup", "aria-label": t("marking.severity", { text: spanText }) }, severities.map(renderSeverityOption)),
        ),
        h("button", { type: "button", class: "remove", "aria-label": t("marking.remove", { text: spanText }), onclick: removeSpan }, "×"),
      );
    }

    /** Focus the first missing field of a span, or the text if all spans are complete. */
    function focus() {
      const index = spans.findIndex((span) => !isComplete(span));
      const missingSelector = index >= 0 && (categories.length && !spans[index].category ? "select" : "input");
      (missingSelector ? list.children[index].querySelector(missingSelector) : element.querySelector(".text, button")).focus();
    }

    function commitAnswer(inputMethod) {
      updateAnswer("", true);
      if (spans.every(isComplete)) onCommit(inputMethod);
      else focus();
    }

    const omission = createButton(t("marking.addOmission"), (event) => addSpan({ start: null, end: null }, event.detail ? "pointer" : "key"), "small");
    const tools = h("div", { class: "row tools" }, advice, omission, confirmButton);
    const element = renderPassage(member, "translation", target, translation.text, label);
    element.classList.add("marking");
    const summary = h("summary", { class: "small muted" }, t("marking.inSource"));
    element.append(h("div", { class: "marks" }, tools, label && source && h("details", {}, summary, source.text), list));
    list.replaceChildren(...spans.map(renderSpanRow));
    updateView();
    return { element, focus, handleDigit: confirmButton ? (digit) => digit === "0" && commitAnswer("key") : undefined };
  }

  return {
    isAnswered: ({ spans }) => (spans ?? (mustConfirm ? null : member.spans))?.every(isComplete) ?? false,
    hasInput: ({ spans }) => spans !== undefined && (mustConfirm || JSON.stringify(spans) !== JSON.stringify(member.spans)),
    getSummary: ({ spans }) => (mustConfirm ? String(spans?.length ?? "–") : ""),
    digits: [],
    // Side by side there is no room for the advice under each text.
    hints: [label && [[], t("marking.drag")], mustConfirm && [["0"], t("marking.zero")]].filter(Boolean),
    render,
    getSourceElement: () => sourceElement,
  };
}
