// The conversation panel: messages, alternative translations, repair buttons and the input field.
import { sleep } from "../api.js";
import { createGrowingTextarea } from "../components/textarea.js";
import { createUserText, getLanguageAttributes, h } from "../dom.js";
import { isSubmitKey } from "../keyboard.js";
import { getStringForLanguage, t } from "../strings.js";

const POLL_INTERVAL_MS = 500;

export function createConversation({ study, language, connection, draft, signal }) {
  const storedMessages = new Map();
  const bubbles = new Map();
  const log = h("div", { class: "chat-log", role: "log", tabindex: 0, "aria-label": t("chat.messages"), "data-empty": t("chat.empty") });
  // In the language of the chat, which need not be that of the page.
  const repairs = study.repairs[language.tag] ?? getStringForLanguage(language.tag, "chat.repairs");
  const renderRepairButton = (phrase, number) => createUserText("button", { type: "button", class: "small", onclick: () => connection.sendMove({ type: "repair", number }) }, phrase);
  const buttons = h("div", { class: "chat-repairs", role: "group", "aria-label": t("chat.repair"), ...getLanguageAttributes(language) }, repairs.map(renderRepairButton));
  const field = createGrowingTextarea({ rows: 1, enterkeyhint: "send", maxlength: study.max_chars, placeholder: t("chat.write"), "aria-label": t("chat.write"), ...getLanguageAttributes(language) });
  let openMenu;

  async function submitMessage(event) {
    event.preventDefault();
    const text = field.value.toWellFormed?.().trim() ?? field.value.trim();
    if (!text) return;
    setFieldText("");
    const answer = connection.sendMove({ type: "say", text });
    draft.clear();
    field.focus();
    if ((await answer).error && !field.value) setFieldText(text);
  }

  function setFieldText(text) {
    field.value = text;
    // The listeners store the draft and fit the field's height.
    field.dispatchEvent(new Event("input"));
  }

  field.value = draft.read() ?? "";
  field.addEventListener("input", () => draft.write(field.value));
  field.addEventListener("keydown", (event) => isSubmitKey(event) && submitMessage(event));

  function closeMenu() {
    openMenu?.menu.remove();
    openMenu?.arrow.setAttribute("aria-expanded", "false");
    openMenu = null;
  }

  async function toggleAlternatives(arrow, sequence) {
    const wasOpen = openMenu?.arrow === arrow;
    closeMenu();
    if (wasOpen) return;
    const menu = h("div", { class: "chat-alternatives" }, h("p", { class: "small muted" }, t("chat.alternatives.about")));
    openMenu = { arrow, menu };
    arrow.setAttribute("aria-expanded", "true");
    arrow.parentElement.append(menu);
    const renderOption = ({ token, text, current }) => {
      const onclick = () => {
        closeMenu();
        arrow.focus();
        if (!current) connection.sendMove({ type: "replace", sequence, token });
      };
      return h("button", { type: "button", class: "text", "aria-pressed": String(current), onclick, ...getLanguageAttributes(language) }, text);
    };
    const listedTokens = new Set();
    let answer = {};
    // Poll with the same move id, so that a slower engine's translation is added to the open menu as one view.
    while (openMenu?.menu === menu && !signal.aborted) {
      answer = await connection.sendMove({ type: "view", sequence }, answer.id);
      const newAlternatives = (answer.alternatives ?? []).filter(({ token }) => !listedTokens.has(token) && listedTokens.add(token));
      menu.append(...newAlternatives.map(renderOption));
      if (newAlternatives.length) menu.scrollIntoView({ block: "nearest" });
      if (!answer.more) break;
      menu.setAttribute("aria-busy", "true");
      await sleep(POLL_INTERVAL_MS);
    }
    menu.removeAttribute("aria-busy");
    if (listedTokens.size < 2) menu.firstChild.textContent = t("chat.alternatives.none");
  }

  function renderBubble({ mine, sequence, repair, untranslated, alternatives }) {
    const arrow = h("button", { type: "button", class: "chat-arrow", title: t("chat.alternatives"), "aria-label": t("chat.alternatives"), "aria-expanded": "false" });
    arrow.addEventListener("click", () => toggleAlternatives(arrow, sequence));
    return h(
      "div",
      { class: `chat-message ${mine ? "mine" : "theirs"}${repair === undefined ? "" : " repair"}` },
      h("span", { class: "visually-hidden" }, t(mine ? "chat.you" : "chat.partner")),
      // Browser translation would invalidate the comparison of engines.
      h("p", { class: "text", translate: "no", ...(untranslated ? { dir: "auto" } : getLanguageAttributes(language)) }),
      alternatives && arrow,
      untranslated && h("span", { class: "small muted note" }, t("chat.untranslated")),
    );
  }

  /** Render the stored messages in sequence order, then the pending ones. Elements are reused to keep the focus. */
  function renderMessages() {
    const received = [...storedMessages.values()].sort((a, b) => a.sequence - b.sequence);
    const unsent = connection.queue
      .filter(({ type, id }) => ["say", "repair"].includes(type) && !received.some((message) => message.id === id))
      .map(({ id, text, number }) => ({ id, text, repair: number, mine: true, pending: true }));
    const messagesByKey = new Map([...received, ...unsent].map((message) => [message.id ?? message.sequence, message]));
    const wasAtEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
    const previousCount = bubbles.size;
    for (const [key, element] of bubbles) if (!messagesByKey.has(key) && bubbles.delete(key)) element.remove();
    [...messagesByKey].forEach(([key, message], index) => {
      if (!bubbles.has(key)) bubbles.set(key, renderBubble(message));
      const element = bubbles.get(key);
      const paragraph = element.querySelector("p");
      const text = message.text ?? repairs[message.repair];
      if (paragraph.textContent !== text) paragraph.textContent = text;
      element.classList.toggle("pending", Boolean(message.pending));
      if (log.children[index] !== element) log.insertBefore(element, log.children[index] ?? null);
    });
    if (bubbles.size > previousCount && (wasAtEnd || unsent.length)) log.scrollTop = log.scrollHeight;
  }

  document.addEventListener("keydown", (event) => event.key === "Escape" && openMenu && (openMenu.arrow.focus(), closeMenu()), { signal });
  const form = h("form", { class: "chat-write", onsubmit: submitMessage }, field, h("button", { class: "primary" }, t("chat.send")));
  return {
    element: h("section", { class: "card chat-talk" }, log, form, buttons),
    renderMessages,
    receiveMessages(messages) {
      for (const message of messages) storedMessages.set(message.sequence, message);
      renderMessages();
    },
    clear() {
      closeMenu();
      storedMessages.clear();
    },
    // On a phone the keyboard would cover the pictures.
    focus: () => matchMedia("(pointer: fine)").matches && field.focus({ preventScroll: true }),
  };
}
