import { createUserText, h } from "../dom.js";
import { isCompositionKey, parseNumber } from "../keyboard.js";
import { t } from "../strings.js";
import { createCriterionControl, renderLevelList } from "./criterion.js";

// How far a finger moves before its direction decides between dragging and scrolling.
const TOUCH_THRESHOLD_PX = 10;
// The thumb's width in task.css. Its centre stays half of that from each end of the track.
const THUMB_WIDTH_PX = 24;

/** Return the unrounded value of `range` at the viewport coordinate `x`. */
function getValueAt(range, x) {
  const { left, right, width } = range.getBoundingClientRect();
  const distance = getComputedStyle(range).direction === "rtl" ? right - x : x - left;
  return Number(range.min) + ((range.max - range.min) * (distance - THUMB_WIDTH_PX / 2)) / (width - THUMB_WIDTH_PX);
}

/**
 * Call `commit` when the participant sets `range`, and `revert` when a touch on it turns out to be a scroll.
 * Most browsers move the thumb as soon as a finger lands, so only a tap or a horizontal drag is committed. iOS moves it
 * only if the finger lands on it, so the value of a touch is computed from the finger's position.
 */
function watchRange(range, { commit, revert }) {
  let touch = null; // { x, y, latestX, isDown, gesture: "pending" | "drag" | "scroll" }

  function applyInput() {
    if (touch?.gesture === "drag") range.value = getValueAt(range, touch.latestX);
    if (touch?.gesture === "scroll") revert();
    else if (touch?.gesture !== "pending") commit();
  }

  function setGesture(gesture) {
    if (touch?.gesture === "pending") touch.gesture = gesture;
    applyInput();
  }

  range.addEventListener("pointerdown", ({ pointerType, clientX, clientY }) => {
    touch = pointerType === "mouse" ? null : { x: clientX, y: clientY, latestX: clientX, isDown: true, gesture: "pending" };
  });
  range.addEventListener("pointermove", ({ clientX, clientY }) => {
    if (!touch?.isDown) return;
    touch.latestX = clientX;
    if (touch.gesture !== "pending") return applyInput();
    const [distanceX, distanceY] = [Math.abs(clientX - touch.x), Math.abs(clientY - touch.y)];
    if (Math.max(distanceX, distanceY) > TOUCH_THRESHOLD_PX) setGesture(distanceX > distanceY ? "drag" : "scroll");
  });
  range.addEventListener("pointercancel", () => touch && setGesture("scroll"));
  range.addEventListener("pointerup", () => {
    if (touch) touch.isDown = false;
    // A click at the hidden thumb's own position fires no `input`.
    setGesture("drag");
  });
  range.addEventListener("input", applyInput);
  // The browser handles `touchend` after these listeners, and may move the thumb once more.
  for (const type of ["touchend", "touchcancel", "keydown"]) {
    range.addEventListener(type, () => {
      const ended = touch;
      if (type === "keydown") touch = null;
      else setTimeout(() => touch === ended && (touch = null));
    });
  }
}

/** Create a control for a fine scale, set by dragging or by typing a number. It starts without a value. */
export function createSliderControl(criterion, position) {
  const { low, high, step } = criterion;

  function renderInputs({ id, score, setScore, onCommit }) {
    const advice = t("slider.hint", { low, high });
    const range = h("input", { type: "range", min: low, max: high, step, value: score, "aria-labelledby": id });
    // An input of type "number" rejects Arabic digits, and the numeric keypads of phones have no minus sign.
    const keypad = { inputmode: low < 0 ? null : Number.isInteger(low) && Number.isInteger(step) ? "numeric" : "decimal", enterkeyhint: "next" };
    const ariaAttributes = { role: "spinbutton", "aria-labelledby": id, "aria-valuemin": low, "aria-valuemax": high };
    const textInput = h("input", { type: "text", dir: "ltr", autocomplete: "off", value: score, ...keypad, ...ariaAttributes, oninput: applyTypedValue, onkeydown });
    let currentValue;
    showValue(score);
    watchRange(range, { commit: applyRangeValue, revert: () => showValue(currentValue) });

    function showValue(value) {
      currentValue = value;
      if (value === undefined) textInput.removeAttribute("aria-valuenow");
      else textInput.setAttribute("aria-valuenow", (range.value = value));
      range.classList.toggle("unset", value === undefined);
      textInput.setCustomValidity(value === undefined ? advice : "");
      textInput.setAttribute("aria-invalid", value === undefined && textInput.value !== "");
    }

    function applyRangeValue() {
      textInput.value = range.value;
      applyTypedValue();
    }

    function applyTypedValue() {
      const number = parseNumber(textInput.value);
      const steps = (number - low) / step;
      const value = number >= low && number <= high && Math.abs(steps - Math.round(steps)) < 1e-9 ? number : undefined;
      showValue(value);
      setScore(value);
    }

    function onkeydown(event) {
      const steps = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (isCompositionKey(event) || (!steps && event.key !== "Enter")) return;
      // Otherwise this Enter would also press the submit button, which may receive the focus next.
      event.preventDefault();
      if (steps) {
        range.stepUp(steps);
        applyRangeValue();
      } else if (textInput.reportValidity()) onCommit("key");
    }

    function handleDigit(digit) {
      textInput.focus();
      textInput.value = digit;
      applyTypedValue();
    }

    const hint = createUserText("p", { class: "small muted" }, advice);
    const anchors = renderLevelList([...criterion.levels].sort((a, b) => a.value - b.value));
    // Align the level labels with the track if they are few and evenly spaced.
    const values = criterion.levels.map((level) => (level.value - low) / (high - low)).sort((a, b) => a - b);
    const isEven = values.length <= 5 && values.every((value, n) => Math.abs(value - n / (values.length - 1)) < 0.02);
    anchors.classList.toggle("along", isEven);
    return { inputs: h("div", { class: "slider" }, range, textInput, anchors, hint), handleDigit };
  }

  return createCriterionControl(criterion, position, { role: "group", digits: [], renderInputs });
}
