// Views of the steps that have nothing to rate: closed, waiting, survey and done.
import { createActionRow, createButton, createHeading, createUserText, h } from "../dom.js";
import { hasString, t } from "../strings.js";

const renderMessage = (title, text, ...rest) =>
  h("div", { class: "card" }, createHeading(title), text && h("p", { class: "lead" }, text), ...rest);

export const renderClosedStep = ({ reason }) => renderMessage(t(hasString(`closed.${reason}.title`) ? `closed.${reason}.title` : "closed.title"), t(`closed.${reason}`));

const renderEndingNotices = ({ unpaid, votes_follow, more }) => [
  unpaid > 0 && h("p", { class: "notice warning" }, t("done.unpaid", { number: unpaid })),
  votes_follow && !more && h("p", { class: "notice" }, t("done.votes_follow")),
];

export const renderWaitingStep = (_, { submitStep }) =>
  renderMessage(t("waiting.title"), t("waiting.about"), createActionRow(createButton(t("finish.open"), () => submitStep("finish"))));

export function renderSurveyStep(state, { submitStep, getDraft }) {
  const { questions, reason } = state;
  const answers = getDraft("survey").read() ?? {};

  function renderField({ name, label, long }) {
    const oninput = () => {
      answers[name] = input.value;
      getDraft("survey").write(answers);
    };
    const input = long ? h("textarea", { rows: 4, oninput }) : h("input", { type: "text", oninput });
    input.value = answers[name] ?? "";
    return h("label", { class: "field" }, createUserText("span", {}, label ?? t(`survey.${name}`)), input);
  }

  function onsubmit(event) {
    event.preventDefault();
    submitStep("survey", { answers }, { settles: "survey" });
  }

  return renderMessage(
    t("survey.title"),
    reason && t(`done.${reason}`),
    renderEndingNotices(state),
    h("p", {}, t("survey.about")),
    h("form", { onsubmit }, questions.map(renderField), createActionRow(h("button", { class: "primary" }, t("survey.submit")))),
  );
}

export function renderDoneStep(state, { submitStep }) {
  const { step, reason, code, more, redirect } = state;
  return renderMessage(
    t("done.title"),
    t(`done.${step === "screened_out" ? step : reason}`),
    renderEndingNotices(state),
    code && !state.study.is_direct && renderCompletionCode(code),
    /^https?:\/\//i.test(redirect) && createActionRow(h("a", { class: "button primary", href: redirect }, t("done.redirect"))),
    more && createActionRow(createButton(t("done.resume"), () => submitStep("resume")), h("span", {}, t("done.more"))),
  );
}

function renderCompletionCode(code) {
  const text = h("code", { dir: "ltr", translate: "no" }, code);
  const status = h("p", { class: "small muted", role: "status" }, t("done.keep"));

  async function copyCode() {
    getSelection().selectAllChildren(text);
    // The clipboard API exists only in secure contexts (HTTPS or localhost), which excludes a local network.
    const copied = await navigator.clipboard?.writeText(code).then(() => true, () => false);
    status.textContent = t(copied || document.execCommand("copy") ? "done.copied" : "done.copyByHand");
  }

  return h(
    "div",
    { class: "completion" },
    h("h2", {}, t("done.code")),
    h("div", { class: "row" }, text, createButton(t("done.copy"), copyCode)),
    status,
  );
}
