// Keeps the draft of a document on the server. The browser's copy covers the answers that are not yet sent.
import { requestOnce } from "../api.js";
import { h } from "../dom.js";
import { t } from "../strings.js";

const DEBOUNCE_MS = 500;
const RETRY_MS = 5000;
// Keeps a request below the server's size limit after a long time offline.
const MAX_ANSWERS_PER_REQUEST = 20;

const serializeInput = ({ value, scratch }) => JSON.stringify([value, scratch ?? {}]);

/**
 * Return a draft storage { read, write, statusElement } for the task at `path`, whose saved answers are `serverAnswers`.
 * `onRemoteChange(answers)` receives the answers that another device has changed, and `onError` an ApiError.
 */
export function createDraftSync(path, serverAnswers, localDraft, { signal, onRemoteChange, onError }) {
  const statusElement = h("span", { class: "save-status small muted" });
  const savedInputs = new Map(serverAnswers.map((answer) => [answer.id, serializeInput(answer)]));
  const stored = localDraft.read();
  const unsentAnswers = stored?.answers.filter((answer) => stored.unsent?.includes(answer.id)) ?? [];
  const unsentIds = new Set(unsentAnswers.map((answer) => answer.id));
  // The worksheet takes the first answer with an item's id.
  let draft = { at: stored?.at, answers: [...unsentAnswers, ...serverAnswers], drafted: stored?.drafted ?? [] };
  let timer;
  let isSending = false;

  const findAnswer = (id) => draft.answers.find((answer) => answer.id === id);
  const storeLocally = () => localDraft.write({ ...draft, answers: [...unsentIds].map(findAnswer), unsent: [...unsentIds] });

  function scheduleSend(delay) {
    clearTimeout(timer);
    timer = setTimeout(sendChanges, delay);
  }

  function write(value) {
    draft = value;
    for (const answer of draft.answers) {
      // An item that was only opened must not overwrite its answer from another device.
      const hasChanged = savedInputs.has(answer.id) ? savedInputs.get(answer.id) !== serializeInput(answer) : draft.drafted.includes(answer.id);
      if (hasChanged) unsentIds.add(answer.id);
    }
    storeLocally();
    if (!unsentIds.size) return;
    if (!statusElement.classList.contains("failed")) statusElement.textContent = t("document.saving");
    // A hidden page may be frozen before a timer fires.
    if (document.hidden) sendChanges();
    else scheduleSend(DEBOUNCE_MS);
  }

  async function sendChanges() {
    if (isSending || signal.aborted) return;
    isSending = true;
    const answers = structuredClone([...unsentIds].slice(0, MAX_ANSWERS_PER_REQUEST).map(findAnswer));
    const reply = await requestOnce(`${path}/draft`, { answers }).catch((error) => void (signal.aborted || onError(error)));
    isSending = false;
    if (signal.aborted) return;
    statusElement.classList.toggle("failed", !reply && unsentIds.size > 0);
    if (!reply) {
      if (!unsentIds.size) return;
      statusElement.textContent = t("document.unsaved");
      return scheduleSend(RETRY_MS);
    }
    for (const answer of answers) {
      savedInputs.set(answer.id, serializeInput(answer));
      if (serializeInput(findAnswer(answer.id)) === savedInputs.get(answer.id)) unsentIds.delete(answer.id);
    }
    const remoteAnswers = (reply.draft ?? []).filter((answer) => !unsentIds.has(answer.id) && savedInputs.get(answer.id) !== serializeInput(answer));
    for (const answer of remoteAnswers) savedInputs.set(answer.id, serializeInput(answer));
    if (remoteAnswers.length) onRemoteChange(remoteAnswers);
    storeLocally();
    if (unsentIds.size) scheduleSend(0);
    else if (savedInputs.size) statusElement.textContent = t("document.saved");
  }

  // A request without answers fetches what another device has saved meanwhile.
  addEventListener("focus", sendChanges, { signal });
  addEventListener("online", sendChanges, { signal });
  if (unsentIds.size) scheduleSend(0);
  return { read: () => draft, write, statusElement };
}
