// The main loop: the server returns a step, its view is rendered, and the view's submission returns the next step.
import { ApiError, requestOnce, requestWithRetry } from "./api.js";
import { showScreen } from "./dom.js";
import { announce, clearNotice, hideProgress, showApiError, showProgress } from "./feedback.js";
import { initializePage } from "./kind.js";
import { renderClosedStep, renderDoneStep, renderSurveyStep, renderWaitingStep } from "./steps/ending.js";
import { renderConsentStep, renderInstructionsStep, renderScreeningStep } from "./steps/entry.js";
import { renderTaskStep } from "./steps/task.js";
import { createStorageEntry } from "./storage.js";
import { setStrings } from "./strings.js";
import { applyStyles } from "./styles.js";

const VIEWS = { consent: renderConsentStep, instructions: renderInstructionsStep, screening: renderScreeningStep, task: renderTaskStep, waiting: renderWaitingStep, survey: renderSurveyStep, done: renderDoneStep, screened_out: renderDoneStep, closed: renderClosedStep };
const POLL_SECONDS = { waiting: 15, closed: 15, done: 60 };

const stepContainer = document.getElementById("step");
let state;
let kind;
let viewController = new AbortController();

const getDraft = (name) => createStorageEntry(state.participant, name);
const outbox = createStorageEntry("outbox");
// The query string for `state`: the task and the items that have unsent input, so that the server keeps them.
const draftQuery = createStorageEntry("drafted");

/** Render the view for `nextState`. A view takes the state and a context, whose `signal` aborts when it is replaced. */
function showState(nextState) {
  if (!state) initializePage(kind, nextState.study);
  viewController.abort();
  viewController = new AbortController();
  state = nextState;
  if (["task", "waiting"].includes(state.step)) showProgress(state.progress.answered, state.progress.most);
  else hideProgress();
  document.body.dataset.step = state.step;
  const view = kind.steps?.[state.step] ?? VIEWS[state.step];
  showScreen(stepContainer, view(state, { submitStep, handleBackgroundError, getDraft, draftQuery, kind, signal: viewController.signal }));
  if (state.step in POLL_SECONDS) pollState(viewController.signal);
}

/**
 * Post a step's answer and show the next state. `settles` names the draft to clear once the server has the answer.
 * Until then the request stays in the outbox, so that a reload resends it.
 */
async function submitStep(path, body = {}, { settles, confirmation } = {}) {
  if (stepContainer.inert) return;
  const focused = document.activeElement;
  stepContainer.inert = true;
  clearNotice();
  announce("");
  if (settles) outbox.write({ path, body, settles });
  try {
    const nextState = await requestWithRetry(path, body);
    outbox.clear();
    showState(nextState);
    if (settles) clearDraft(settles);
    if (confirmation) announce(confirmation);
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    outbox.clear();
    if (error.status === 409 || !state) return reloadState(error, settles);
    stepContainer.inert = false;
    focused.focus();
    showApiError(error);
  }
}

function clearDraft(name) {
  getDraft(name).clear();
  if (name === `tasks/${draftQuery.read()?.task}`) draftQuery.clear();
}

/** Show the server's state and the `error` that outdated this view. `draftName` is the view's draft. */
async function reloadState(error, draftName) {
  stepContainer.inert = true;
  await loadState();
  if (state && ["task_sent", "task_closed"].includes(error.reason)) clearDraft(draftName);
  showApiError(error);
}

/** Handle the `error` of a background request, unless a submission is about to replace the view. */
function handleBackgroundError(error, draftName) {
  if (error.status === 409 && !stepContainer.inert) reloadState(error, draftName);
}

function pollState(signal) {
  const timer = setInterval(async () => {
    const nextState = await requestOnce("state").catch(() => null);
    // Rendering again loses the focus and the selection, so do it only after a relevant change.
    const hasChanged = nextState && ["step", "reason", "more", "unpaid", "votes_follow"].some((key) => nextState[key] !== state[key]);
    if (hasChanged && !signal.aborted && !stepContainer.inert) showState(nextState);
  }, POLL_SECONDS[state.step] * 1000);
  signal.addEventListener("abort", () => clearInterval(timer));
}

async function loadState() {
  try {
    const query = draftQuery.read();
    showState(await requestWithRetry(query ? `state?${new URLSearchParams(query)}` : "state"));
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    if (!state) stepContainer.replaceChildren();
    showApiError(error);
  }
}

/** Start the page. The bundle calls this last, with the exports of the study's kind. */
export function start(kindModule, { styles, strings, languages }) {
  const { dataset } = document.body;
  // A stalled copy of the bundle may load after the retry that replaced it.
  if (dataset.step) return;
  dataset.step = "loading";
  applyStyles(styles);
  kind = kindModule;
  setStrings(strings, languages);
  const pendingRequest = outbox.read();
  if (pendingRequest) submitStep(pendingRequest.path, pendingRequest.body, pendingRequest);
  else if (dataset.state) showState(JSON.parse(dataset.state));
  else loadState();
}
