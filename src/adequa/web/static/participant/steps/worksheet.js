// Shows a task's items one at a time, with navigation, drafts, timing and keyboard shortcuts. The study's kind
// supplies each item's displays and controls; see kind.js.
import { trackActivity } from "../activity.js";
import { renderShortcuts } from "../components/shortcuts.js";
import { createActionRow, createButton, createHeading, h } from "../dom.js";
import { announce } from "../feedback.js";
import { getDigit, isHandledElsewhere } from "../keyboard.js";
import { t } from "../strings.js";
import { renderInstructionsReminder } from "./entry.js";
import { createTabView } from "./tabs.js";

// The delay before advancing: long enough to see the choice, and for a double click to hit the same item.
const POINTER_DELAY_MS = 350;

const arrangeSideBySide = (displayElements, fields) => [h("div", { class: "passages" }, displayElements), h("div", { class: "controls" }, fields)];

/** Merge the items that share a `screen` into one item that lists them as `members`. */
function groupByScreen(items) {
  if (items.some((item) => item.screen === undefined)) return items;
  const numbers = [...new Set(items.map((item) => item.screen))];
  const groups = numbers.map((number) => items.filter((item) => item.screen === number));
  return groups.map((members) => ({ ...members[0], members }));
}

/** Return one answer per item. The members of a screen share its time equally. */
function splitScreenAnswer({ id, members }, { value, seconds }) {
  const parts = members?.map((member) => ({ id: member.id, value: value[member.id] })) ?? [{ id, value }];
  return parts.map((part) => ({ ...part, seconds: Number((seconds / parts.length).toFixed(2)) }));
}

/**
 * Create the worksheet and return { element, hasInput(), saveDraft(), replaceAnswers(answers) }. `draftStorage` reads
 * and writes the draft.
 * `submitAnswers(answers)` receives the complete answers, `reportProgress(count)` the number of answered items, and
 * `renewLease()` is called on user input. `formatTitle(number, total)` and `submitLabel` supply the texts, and
 * `notice` is an element to show above the item. `firstOrdinal` is the first item's number among all of the
 * participant's items. `createView` lays out the items; see tabs.js.
 */
export function createWorksheet(taskItems, { study, kind, draftStorage, signal, submitAnswers, reportProgress, renewLease, formatTitle, submitLabel, notice, firstOrdinal = 1, createView = createTabView }) {
  const items = groupByScreen(taskItems);
  const layouts = items.map((item, index) => kind.composeItem(study, item, firstOrdinal + index));
  const saved = draftStorage.read();
  const answers = items.map(
    (item) => saved?.answers.find((answer) => answer.id === item.id) ?? { id: item.id, value: {}, seconds: 0 },
  );

  let fields = [];
  let cursor = 0; // The field that receives digits; fields.length means the submit button.
  let isCorrecting = false;
  let advanceTimer;
  let lastSaved = JSON.stringify(saved);

  const getControls = (answer) => layouts[answers.indexOf(answer)].controls;
  const isRated = (answer) => getControls(answer).every((control) => control.isAnswered(answer.value));
  const hasInput = (answer) => getControls(answer).some((control) => (control.hasInput ?? control.isAnswered)(answer.value, answer.scratch));
  const countUnanswered = () => answers.filter((answer) => !isRated(answer)).length;
  const findUnansweredField = () => layouts[currentIndex].controls.findIndex((control) => !control.isAnswered(answers[currentIndex].value));
  const getRequiredFieldIndices = (index) => layouts[index].controls.flatMap((control, position) => (control.optional ? [] : position));

  const savedIndex = items.findIndex((item) => item.id === saved?.at);
  let currentIndex = savedIndex >= 0 ? savedIndex : Math.max(0, answers.findIndex((answer) => !isRated(answer)));

  function saveDraft() {
    const drafted = items.filter((_, index) => hasInput(answers[index])).map((item) => item.id);
    const draft = { at: items[currentIndex].id, answers, drafted };
    lastSaved = JSON.stringify(draft);
    draftStorage.write(draft);
  }

  /** Save the elapsed time and the position, unless another tab has changed the draft since. */
  function saveIfCurrent() {
    if (JSON.stringify(draftStorage.read()) === lastSaved) saveDraft();
  }

  const recordInterval = trackActivity({ onActiveTime: (seconds) => (answers[currentIndex].seconds += seconds), renewLease, signal });

  const title = createHeading("");
  const itemCard = h("div", { class: "card item" });
  const status = h("span", { class: "status small" });
  const previousButton = createButton(t("task.previous"), () => openItem(currentIndex - 1));
  const nextButton = createButton(t("task.next"), () => openItem(currentIndex + 1));
  const submitButton = createButton(submitLabel, submitIfComplete);

  const isSingleItem = items.length === 1;
  const view = createView({
    study,
    items,
    title,
    status,
    notice,
    itemCard,
    actionRow: createActionRow(!isSingleItem && [previousButton, nextButton], renderShortcuts(layouts.flatMap(({ controls }) => controls)), submitButton),
    openItem,
    getItemState(index) {
      const answer = answers[index];
      const summaries = layouts[index].controls.map((control) => control.getSummary(answer.value)).filter(Boolean);
      return { value: answer.value, summaries, isRated: isRated(answer), hasInput: hasInput(answer) };
    },
  });

  function openItem(index, field) {
    recordInterval();
    view.prepareItem?.(index);
    currentIndex = index;
    isCorrecting = isRated(answers[currentIndex]);
    const { displays, controls, arrangeElements = arrangeSideBySide } = layouts[currentIndex];
    const context = { item: items[currentIndex], answer: answers[currentIndex].value, scratch: (answers[currentIndex].scratch ??= {}), onChange };
    fields = controls.map((control, position) => {
      const rendered = control.render({ ...context, onCommit: (inputMethod) => onCommit(position, inputMethod) });
      rendered.element.tabIndex = -1;
      rendered.element.addEventListener("focusin", () => setCurrentField(position));
      return rendered;
    });
    title.textContent = formatTitle(currentIndex + 1, items.length);
    const displayElements = displays.map((display) => display(items[currentIndex]));
    itemCard.replaceChildren(...arrangeElements(displayElements, fields.map(({ element }) => element)));
    clearTimeout(advanceTimer);
    setCurrentField(field ?? Math.max(0, findUnansweredField()));
    status.textContent = "";
    updateNavigation();
    view.showItem(currentIndex);
  }

  /** Show `newAnswers`, which were given on another device. */
  function replaceAnswers(newAnswers) {
    for (const newAnswer of newAnswers) {
      const index = items.findIndex((item) => item.id === newAnswer.id);
      if (index < 0) continue;
      answers[index] = newAnswer;
      view.updateItem(index);
    }
    if (newAnswers.includes(answers[currentIndex])) openItem(currentIndex);
    else updateNavigation();
  }

  function setCurrentField(position) {
    cursor = position;
    fields.forEach(({ element }, index) => element.classList.toggle("current", index === cursor));
  }

  function focusField(position) {
    setCurrentField(position);
    if (fields[position]?.focus) fields[position].focus();
    else (fields[position]?.element ?? submitButton).focus();
  }

  function updateNavigation() {
    view.updateItem(currentIndex);
    previousButton.disabled = currentIndex === 0;
    nextButton.disabled = currentIndex === items.length - 1;
    nextButton.classList.toggle("primary", !nextButton.disabled && countUnanswered() > 0 && isRated(answers[currentIndex]));
    submitButton.classList.toggle("primary", !countUnanswered());
    if (!countUnanswered() || status.textContent === t("task.ready")) status.textContent = countUnanswered() ? "" : t("task.ready");
    reportProgress(items.filter((_, index) => isRated(answers[index])).flatMap((item) => item.members ?? item).length);
  }

  function onChange(announcement) {
    recordInterval();
    saveDraft();
    updateNavigation();
    announce(announcement ?? "");
  }

  function onCommit(position, inputMethod) {
    clearTimeout(advanceTimer);
    const following = getRequiredFieldIndices(currentIndex).find((field) => field > position);
    if (inputMethod === "key" && following) focusField(following);
    else if (inputMethod === "key") goToNextUnanswered();
    // After a pointer choice, do not advance if the participant is correcting the item or can still add a comment.
    else if (inputMethod === "button" || !(isCorrecting || getRequiredFieldIndices(currentIndex).length < fields.length)) advanceTimer = setTimeout(goToNextUnanswered, POINTER_DELAY_MS);
  }

  /** Focus the next unanswered field, wrapping around, or the submit button if there is none. */
  function goToNextUnanswered() {
    if (!countUnanswered()) return focusField(fields.length);
    if (!isRated(answers[currentIndex])) return focusField(findUnansweredField());
    const later = answers.findIndex((answer, index) => index > currentIndex && !isRated(answer));
    openItem(later >= 0 ? later : answers.findIndex((answer) => !isRated(answer)));
  }

  function goToPreviousField() {
    clearTimeout(advanceTimer);
    const earlier = getRequiredFieldIndices(currentIndex).findLast((field) => field < cursor);
    if (earlier !== undefined) focusField(earlier);
    else if (currentIndex > 0) openItem(currentIndex - 1, getRequiredFieldIndices(currentIndex - 1).at(-1));
  }

  function submitIfComplete() {
    clearTimeout(advanceTimer);
    if (countUnanswered()) {
      goToNextUnanswered();
      status.textContent = t("task.missing", { count: countUnanswered() });
      announce(status.textContent);
      return;
    }
    recordInterval();
    submitAnswers(items.flatMap((item, index) => splitScreenAnswer(item, answers[index])));
  }

  function onKey(event) {
    if (element.closest("[inert]") || isHandledElsewhere(event)) return;
    const digit = getDigit(event);
    const forwardDigit = () => fields.slice(cursor).find((field) => field.handleDigit)?.handleDigit(digit);
    const action = digit ? forwardDigit : { Backspace: goToPreviousField, Enter: submitIfComplete }[event.key];
    if (!action) return;
    event.preventDefault();
    // Ignore auto-repeat, or a held key would rate the whole task.
    if (!event.repeat) action();
  }

  const element = h("div", { class: "worksheet" }, view.elements, renderInstructionsReminder(t("task.definitions"), study, kind.renderInstructions(study)));

  document.addEventListener("keydown", onKey, { signal });
  document.addEventListener("visibilitychange", () => document.hidden && saveIfCurrent(), { signal });
  signal.addEventListener("abort", () => clearTimeout(advanceTimer));
  items.forEach((_, index) => view.updateItem(index));
  openItem(currentIndex);
  return { element, hasInput: () => answers.some(hasInput), saveDraft, replaceAnswers };
}
