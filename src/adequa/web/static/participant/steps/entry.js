// Views of the steps before the first task.
import { generateId } from "../api.js";
import { renderImage } from "../components/media.js";
import { createActionRow, createButton, createHeading, createUserParagraph, getLanguageAttributes, h } from "../dom.js";
import { showNotice } from "../feedback.js";
import { createStorageEntry } from "../storage.js";
import { getLanguageName, t } from "../strings.js";

export function renderConsentStep({ study }, { submitStep, signal }) {
  // An idempotency key: if the response with the cookie is lost, a retry resumes the same participant.
  const storedKey = createStorageEntry("key", location.search);
  signal.addEventListener("abort", storedKey.clear);

  function submitConsent() {
    const idempotencyKey = storedKey.read() ?? generateId();
    storedKey.write(idempotencyKey);
    submitStep(`consent${location.search}`, { agree: true, key: idempotencyKey });
  }

  const { source, target } = study;
  const isNotice = study.is_direct && !study.consent;
  const aboutKey = source.name && target.name ? "consent.aboutPair" : "consent.about";
  const defaultSections = (study.is_direct ? ["recorded", "erasure"] : ["recorded", "voluntary", "erasure"]).flatMap((topic) => [
    h("h2", {}, t(`consent.${topic}.title`)),
    h("p", {}, t(`consent.${topic}`)),
  ]);
  return h(
    "div",
    { class: "card" },
    createHeading(t("consent.title")),
    h("p", { class: "lead" }, t(aboutKey, { source: getLanguageName(source), target: getLanguageName(target) })),
    study.consent ? createUserParagraph(study.consent) : defaultSections,
    createActionRow(
      createButton(t(isNotice ? "review.continue" : "consent.agree"), submitConsent, "primary"),
      !isNotice && h("span", { class: "small muted" }, t("consent.decline")),
    ),
  );
}

export function renderInstructionsStep({ study }, { submitStep, kind }, label) {
  const buttonLabel = label ?? t(study.screening ? "instructions.toScreening" : "instructions.toTask");
  return h(
    "div",
    { class: "card" },
    createHeading(t("instructions.title")),
    study.instructions && createUserParagraph(study.instructions),
    kind.renderInstructions(study),
    createActionRow(
      createButton(buttonLabel, () => submitStep("instructions"), "primary"),
      study.screening && !label && h("span", { class: "small muted" }, t("instructions.screening")),
    ),
  );
}

/** Render the instructions in a collapsed section, for display below a task. */
export const renderInstructionsReminder = (title, study, kindInstructions) =>
  h("details", { class: "card reminder" }, h("summary", {}, title), study.instructions && createUserParagraph(study.instructions), kindInstructions);

export function renderScreeningStep({ study, questions }, { submitStep, getDraft }) {
  const answers = getDraft("screening").read() ?? questions.map(() => null);

  function renderQuestion({ image, options }, index) {
    const renderOption = (text, optionIndex) => {
      const onchange = () => {
        answers[index] = optionIndex;
        getDraft("screening").write(answers);
      };
      const checked = answers[index] === optionIndex;
      return h(
        "label",
        { class: "option", translate: "no", ...getLanguageAttributes(study.target) },
        h("input", { type: "radio", name: `question-${index}`, required: true, checked, onchange }),
        h("span", {}, text),
      );
    };
    return h(
      "fieldset",
      { class: "question" },
      h("legend", {}, t("screening.question", { number: index + 1, total: questions.length })),
      h("div", { dir: study.source.direction }, renderImage(image, t("screening.image"))),
      options.map(renderOption),
    );
  }

  function onsubmit(event) {
    event.preventDefault();
    // There is only one attempt, so do not submit it before every image has loaded.
    if ([...form.querySelectorAll("img")].every((image) => image.complete && image.naturalWidth)) {
      submitStep("screening", { answers }, { settles: "screening" });
    } else showNotice("warning", t("screening.loading"));
  }

  // Enter on a radio button would submit the only attempt by accident.
  const onkeydown = (event) => event.key === "Enter" && event.target.type === "radio" && event.preventDefault();
  const form = h(
    "form",
    { class: "card", onsubmit, onkeydown },
    createHeading(t("screening.title")),
    h("p", {}, t("screening.about")),
    h("p", { class: "notice" }, t("screening.once")),
    questions.map(renderQuestion),
    createActionRow(h("button", { class: "primary" }, t("screening.submit"))),
  );
  return form;
}
