// The parts of a localisation review: a unit's details, automatic checks and the optional correction.
import { createUserParagraph, getLanguageAttributes, h } from "../dom.js";
import { getLetter, t } from "../strings.js";
import { renderOptionalField } from "./comment.js";
import { createGrowingTextarea } from "./textarea.js";

/** Render the file, key, length limit and developer note of `item`, and the findings of the automatic checks. */
export function renderUnitDetails(item) {
  const { file, key, max_length, note } = item.details;
  const renderEntry = (name, value) => value && h("div", { class: name }, h("dt", {}, t(`review.${name}`)), h("dd", { translate: "no" }, value));
  const renderName = (text) => text && h("bdi", {}, text);
  const entries = [
    renderEntry("file", renderName(file)),
    renderEntry("key", renderName(key)),
    renderEntry("limit", max_length && String(max_length)),
    renderEntry("note", note && createUserParagraph(note)),
  ].filter(Boolean);
  const issues = (item.members ?? [item]).flatMap((member, index) => member.issues.map((issue) => renderIssue(issue, item.members && getLetter(index))));
  return [
    entries.length > 0 && h("dl", { class: "unit-details" }, entries),
    issues.length > 0 && h("ul", { class: "notice warning issues", "aria-label": t("review.issues") }, issues),
  ].filter(Boolean);
}

const renderIssue = ({ type, code, ...values }, letter) =>
  h("li", {}, letter && `${letter}: `, t(`review.issue.${type}`, values), code && [" ", h("span", { class: "code", translate: "no" }, code)]);

/** Create the optional control for `correction`. It starts with the translation, and an unchanged text is not sent. */
export function createCorrectionControl(language, member) {
  // A textarea normalizes every line break to LF.
  const original = member.translation.replace(/\r\n?/g, "\n");

  function render({ answer, onChange }) {
    const oninput = () => {
      answer.correction = textInput.value === original ? undefined : textInput.value;
      onChange();
    };
    const attributes = { rows: 2, maxlength: 20000, translate: "no", "aria-label": t("review.correction"), ...getLanguageAttributes(language), oninput };
    const textInput = createGrowingTextarea(attributes, answer.correction ?? original);
    return { element: renderOptionalField(t("review.correction"), textInput, Boolean(answer.correction)) };
  }

  return { optional: true, isAnswered: () => true, hasInput: (answer) => Boolean(answer.correction), getSummary: () => "", digits: [], render };
}
