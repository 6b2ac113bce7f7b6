import { h } from "../dom.js";
import { t } from "../strings.js";
import { createGrowingTextarea } from "./textarea.js";

/** Render `textInput` in a collapsible section that focuses it on opening. */
export function renderOptionalField(title, textInput, isOpen) {
  const element = h("details", { class: "comment", open: isOpen }, h("summary", { class: "small muted", onclick: toggleInput }, title), textInput);

  // The `toggle` event is asynchronous, so the first keys could still reach the worksheet's shortcuts.
  function toggleInput(event) {
    event.preventDefault();
    element.open = !element.open;
    if (element.open) textInput.focus();
  }

  return element;
}

/** Create the optional control for `comment`. It starts collapsed, and digit shortcuts skip it. */
export function createCommentControl(maxLength) {
  function render({ answer, onChange }) {
    const oninput = () => {
      answer.comment = textInput.value;
      onChange();
    };
    const textInput = createGrowingTextarea({ rows: 2, maxlength: maxLength, "aria-label": t("comment.title"), oninput }, answer.comment);
    return { element: renderOptionalField(t("comment.title"), textInput, Boolean(answer.comment)) };
  }

  return { optional: true, isAnswered: () => true, hasInput: (answer) => Boolean(answer.comment), getSummary: () => "", digits: [], render };
}
