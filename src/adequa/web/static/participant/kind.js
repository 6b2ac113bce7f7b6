/**
 * The interface that a kind of study implements. `study` below is the state's description of the study, with
 * whatever the kind's `get_page_settings` added.
 *
 * Its files:
 *   kinds/KIND.js             the exports below
 *   kinds/KIND.css            its styles
 *   strings/KIND.LANG.json    its text, for t(). A key that the common file has too, such as
 *                             "consent.about", "task.title" or "task.submit", replaces it. English fills
 *                             any gap. t() works in functions, not while the module loads. With "activity",
 *                             the kind's ACTIVITY, the study's default title is translated too.
 *
 * Its exports:
 *   getVariants(study)        optional: names for which keys such as "NAME:task.title" are preferred
 *   renderInstructions(study) elements for the instructions step, shown again under each task
 *   composeItem(study, item, ordinal)
 *                             { displays, controls, arrangeElements } for one item of a task. Navigation, drafts,
 *                             timing, progress, shortcuts and retries are handled by steps/worksheet.js.
 *                             Items with one `screen` come as one, with `members`; its answer has theirs by id.
 *                             `ordinal` counts the participant's items from 1, across tasks.
 *   createDocumentView(parts) for tasks whose items have a `row`: the view of a whole document; see steps/tabs.js
 *   steps                     optional: { name: view } replaces or adds whole steps. With `task` in it,
 *                             `composeItem` is not needed. A view is (state, { submitStep, getDraft, signal }) => element
 *                             with one h1; see main.js.
 *
 * A display is a function from the item to an element.
 * A control fills in a part of the item's answer, which is sent as its `value`. It is an object with:
 *   isAnswered(answer)        whether its part of the answer is complete
 *   hasInput(answer, scratch) optional: whether there is unsent input; the default is isAnswered
 *   optional                  true if keyboard navigation skips it, as for a comment
 *   getSummary(answer)        a few characters for the item's tab
 *   digits                    the digit keys it handles, for the list of shortcuts
 *   hints                     optional: other shortcuts, each as [[key, ...], description]
 *   render({ item, answer, scratch, onChange, onCommit })
 *                             returns { element }, optionally with handleDigit(digit) and focus(). It edits `answer` and
 *                             calls onChange(announcement); after an action that completes its part,
 *                             also onCommit(inputMethod), with "key", "pointer" or "button" (a confirm button),
 *                             so that the task advances. `scratch` is saved with the draft, and never sent.
 * `arrangeElements(displayElements, fields)` is optional: it maps the rendered elements to the children of the
 * item's card. Without it the displays are side by side above the controls.
 *
 * components/ has ready displays (passage.js) and controls (scale.js, slider.js, ranks.js, editing.js).
 */
import { renderLanguageMenu } from "./components/language.js";
import { createUserText } from "./dom.js";
import { getStudyTitle, setVariants } from "./strings.js";

/** Set the page's string variants, title and masthead for `study`. */
export function initializePage(kind, study) {
  setVariants([...(kind.getVariants?.(study) ?? []), ...(study.has_code === false || study.is_direct ? ["no_code"] : [])]);
  document.title = getStudyTitle(study);
  const masthead = document.querySelector(".masthead");
  masthead.querySelector(".study-title").append(createUserText("bdi", {}, getStudyTitle(study)));
  masthead.append(renderLanguageMenu());
  masthead.hidden = false;
}
