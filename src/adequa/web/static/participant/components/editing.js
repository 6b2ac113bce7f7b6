import { createButton, getLanguageAttributes, h } from "../dom.js";
import { t } from "../strings.js";
import { createGrowingTextarea } from "./textarea.js";

/** Create the control for `edit`. It is prefilled with the translation, and an unchanged text must be confirmed. */
export function createPostEditControl(language, member) {
  // A textarea normalizes every line break to LF.
  const original = member.translation.replace(/\r\n?/g, "\n");
  const isAnswered = ({ edit }) => Boolean(edit?.trim());

  function render({ answer, scratch, onChange, onCommit }) {
    const textInput = createGrowingTextarea({ id: "edit", rows: 3, maxlength: 20000, translate: "no", ...getLanguageAttributes(language), oninput: () => updateAnswer(), onkeydown });
    const confirmButton = createButton("", () => commitAnswer("button"), "small confirm");
    const resetButton = createButton(t("editing.reset"), resetText, "small");
    const restoreButton = createButton(t("editing.restore"), restoreText, "small");
    textInput.value = answer.edit ?? original;

    function updateView() {
      const isUnchanged = textInput.value === original;
      confirmButton.textContent = t(isUnchanged ? "editing.unchanged" : "editing.done");
      confirmButton.setAttribute("aria-pressed", isUnchanged && isAnswered(answer));
      resetButton.disabled = isUnchanged;
      restoreButton.hidden = !scratch.discarded || scratch.discarded === textInput.value;
    }

    function updateAnswer(isConfirmed = false) {
      if (textInput.value !== original) answer.edit = textInput.value;
      else answer.edit = isConfirmed ? member.translation : undefined;
      updateView();
      onChange();
    }

    /** Replace the text in the box, and keep the participant's own text for `restoreText`. */
    function replaceText(text) {
      if (textInput.value !== original && textInput.value.trim()) scratch.discarded = textInput.value;
      textInput.focus();
      textInput.select();
      // Assigning to `value` would clear the browser's undo history.
      if (!document.execCommand("insertText", false, text)) textInput.value = text;
      updateAnswer();
    }

    function resetText() {
      replaceText(original);
    }

    function restoreText() {
      replaceText(scratch.discarded);
    }

    function commitAnswer(inputMethod) {
      updateAnswer(true);
      onCommit(inputMethod);
    }

    function onkeydown(event) {
      if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey) || event.repeat) return;
      commitAnswer("key");
      // Focus the next item's textarea, so that no pointer is needed.
      if (!textInput.isConnected) document.getElementById("edit").focus();
    }

    updateView();
    const tools = h("div", { class: "row tools" }, h("p", { class: "advice small muted" }, t("editing.advice")), restoreButton, resetButton, confirmButton);
    const element = h("div", { class: "control editing" }, h("h2", {}, h("label", { for: "edit" }, t("editing.title"))), h("div", {}, textInput, tools));
    return { element, focus: () => textInput.focus() };
  }

  const getSummary = (answer) => (isAnswered(answer) ? (answer.edit === member.translation ? "=" : "≠") : "–");
  const hasInput = (answer, scratch) => isAnswered(answer) || Boolean(scratch?.discarded);
  return { isAnswered, hasInput, getSummary, digits: [], hints: [[["Ctrl", t("keys.enterKey")], t("editing.key")]], render };
}
