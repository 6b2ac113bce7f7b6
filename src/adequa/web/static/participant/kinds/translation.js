// A translation study's page: writing a translation, and voting on a pair. kind.js states the interface.
import { createRadioGroup } from "../components/choice.js";
import { createPassageDisplay } from "../components/passage.js";
import { createGrowingTextarea } from "../components/textarea.js";
import { createButton, getLanguageAttributes, h } from "../dom.js";
import { isSubmitKey } from "../keyboard.js";
import { t } from "../strings.js";
import { trackPastedRanges } from "./translation.pasting.js";

const CHOICES = ["left", "right", "tie"];

export const composeItem = (study, item) => ({
  displays: [createPassageDisplay("source", study.source)],
  controls: ["left" in item ? createVotingControl(study.target) : createWritingControl(study)],
});

export const renderInstructions = (study) => [
  h("p", {}, t("instructions.about")),
  h("p", {}, t("instructions.own")),
  study.voting && h("p", {}, t("instructions.voting")),
];

/**
 * Create the control for `text` and `pasted`. It is prefilled with any machine output, and keeping that must be
 * confirmed.
 */
function createWritingControl({ target, most_characters }) {
  const isAnswered = ({ text }) => Boolean(text?.trim());

  function render({ item, answer, onChange, onCommit }) {
    const textInput = createGrowingTextarea({ id: "writing", rows: 3, maxlength: most_characters, enterkeyhint: "next", translate: "no", ...getLanguageAttributes(target), onkeydown });
    textInput.value = answer.text ?? item.mt ?? "";
    const getPastedRanges = trackPastedRanges(textInput, answer.pasted ?? []);
    const keepButton = item.mt && createButton(t("writing.keep"), () => commitAnswer(), "small");
    textInput.addEventListener("input", updateAnswer);

    function updateAnswer() {
      Object.assign(answer, { text: textInput.value, pasted: getPastedRanges() });
      updateView();
      onChange();
    }

    function updateView() {
      if (keepButton) keepButton.hidden = isAnswered(answer) || !textInput.value;
    }

    function commitAnswer() {
      updateAnswer();
      if (isAnswered(answer)) onCommit("key");
    }

    function onkeydown(event) {
      if (!isSubmitKey(event)) return;
      event.preventDefault();
      if (!event.repeat) commitAnswer();
    }

    updateView();
    // Run after the worksheet has focused its heading.
    queueMicrotask(() => textInput.focus({ preventScroll: true }));
    const label = h("h2", {}, h("label", { for: "writing" }, t(item.mt ? "writing.edit" : "writing.title")));
    const tools = h("div", { class: "row tools" }, h("p", { class: "small muted" }, t("writing.advice")), keepButton);
    return { element: h("div", { class: "control writing" }, label, h("div", {}, textInput, tools)), focus: () => textInput.focus() };
  }

  return { isAnswered, getSummary: () => "✓", digits: [], render };
}

/** Create the control for `choice`. */
function createVotingControl(language) {
  function render({ item, answer, onChange, onCommit }) {
    function onSelect({ value, digit }) {
      answer.choice = value;
      onChange(value === "tie" ? t("voting.tie") : t("voting.chosen", { number: digit }));
    }

    const options = CHOICES.map((value, index) => {
      const digit = String(index + 1);
      const optionText = item[value] ? h("span", { class: "words text", translate: "no", ...getLanguageAttributes(language) }, item[value]) : t("voting.tie");
      return { value, digit, attributes: { class: `level ${value}` }, content: [h("span", { class: "value" }, digit), optionText] };
    });
    const { labels, handleDigit } = createRadioGroup(options, { name: "choice", selectedValue: answer.choice, onSelect, onCommit });
    const group = { class: "control voting", role: "radiogroup", "aria-labelledby": "question" };
    return { element: h("div", group, h("h2", { id: "question" }, t("voting.title")), h("div", { class: "levels" }, labels)), handleDigit };
  }

  const getSummary = (answer) => ({ left: "1", right: "2", tie: "=" })[answer.choice] ?? "";
  return { isAnswered: (answer) => Boolean(answer.choice), getSummary, digits: ["1", "2", "3"], render };
}
