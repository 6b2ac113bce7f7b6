// The view of a leased task: its worksheet, lease renewal, progress bar and finish button.
import { requestOnce } from "../api.js";
import { renderFinishButton } from "../components/finish.js";
import { h } from "../dom.js";
import { showProgress } from "../feedback.js";
import { t } from "../strings.js";
import { createDraftSync } from "./draft_sync.js";
import { createWorksheet } from "./worksheet.js";

export function renderTaskStep({ study, progress, task: { id, items, leased = true, over_budget, draft = [] } }, { submitStep, handleBackgroundError, getDraft, draftQuery, kind, signal }) {
  const path = `tasks/${encodeURIComponent(id)}`;
  const storedDraft = getDraft(path);
  const most = Math.max(progress.most, progress.answered + items.length);

  function writeDraft(value) {
    storedDraft.write(value);
    if (value.drafted.length) draftQuery.write({ task: id, drafted: value.drafted });
    else if (draftQuery.read()?.task === id) draftQuery.clear();
  }

  function renewLease() {
    if (leased) requestOnce(`${path}/renew`, {}).catch((error) => signal.aborted || handleRenewalError(error));
  }

  function handleRenewalError(error) {
    // Stopping in another tab deletes the shared draft, which the reloaded task is filled from.
    if (!storedDraft.read()) saveDraft();
    handleBackgroundError(error, path);
  }

  const localDraft = { read: storedDraft.read, write: writeDraft };
  const isDocument = items[0].row !== undefined;
  const draftSync = isDocument && createDraftSync(path, draft, localDraft, { signal, onRemoteChange: (answers) => replaceAnswers(answers), onError: (error) => handleBackgroundError(error, path) });

  const { element, hasInput, saveDraft, replaceAnswers } = createWorksheet(items, {
    study,
    kind,
    signal,
    draftStorage: draftSync || localDraft,
    createView: isDocument ? (parts) => kind.createDocumentView({ ...parts, saveStatus: draftSync.statusElement }) : undefined,
    firstOrdinal: progress.answered + 1,
    // Another tab may have submitted this task, and its answers must stand.
    submitAnswers: (answers) => submitStep(path, { answers, overwrite: false }, { settles: path, confirmation: t("task.saved") }),
    reportProgress: (count) => showProgress(progress.answered + count, most),
    renewLease,
    formatTitle: (number, total) => t("task.title", { number, total, ordinal: progress.answered + number, most }),
    submitLabel: t("task.submit"),
    notice: over_budget && h("p", { class: "notice warning" }, t("task.overBudget")),
  });
  // Stopping keeps the draft of a document.
  const finishButton = renderFinishButton(hasInput, () => submitStep("finish", {}, isDocument ? {} : { settles: path }));
  return h("div", {}, element, finishButton);
}
