// The default view of a worksheet: the current item, and a tab for each item.
import { createButton, h } from "../dom.js";
import { isolateBidi, t } from "../strings.js";

/** Return the accessible name of the item at `index`, which says whether and how it is rated. */
export const formatItemLabel = (index, { summaries, isRated }) =>
  t(isRated ? "task.item.rated" : "task.item.open", { number: index + 1, summary: summaries.map(isolateBidi).join("·") });

/**
 * Arrange the worksheet's elements, and return { elements, updateItem(index), showItem(index) }. The worksheet calls
 * `updateItem` after an item's answer has changed, and `showItem` once `itemCard` holds the item's controls. A view may
 * also have `prepareItem(index)`, which is called before `itemCard` changes. `getItemState(index)` returns { value,
 * summaries, isRated, hasInput }.
 */
export function createTabView({ items, title, status, notice, itemCard, actionRow, openItem, getItemState }) {
  const tabs = items.map((_, index) => createButton("", () => openItem(index), "tab"));

  function updateItem(index) {
    const state = getItemState(index);
    const tabText = state.summaries.join("·").length > 5 ? "✓" : state.summaries.map(isolateBidi).join("·");
    tabs[index].textContent = state.hasInput ? (state.isRated ? tabText : "…") : "";
    tabs[index].setAttribute("aria-label", formatItemLabel(index, state));
    tabs[index].classList.toggle("rated", state.isRated);
  }

  function showItem(currentIndex) {
    tabs.forEach((tab, index) => tab.setAttribute("aria-current", index === currentIndex));
    title.focus({ preventScroll: true });
    if (itemCard.getBoundingClientRect().top < 0) title.scrollIntoView();
  }

  const head = h("div", { class: "task-head" }, title, status, items.length > 1 && h("nav", { "aria-label": t("task.items") }, tabs));
  return { elements: [head, notice, itemCard, actionRow], updateItem, showItem };
}
