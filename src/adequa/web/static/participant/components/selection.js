// Selecting a range of text by mouse, touch or keyboard. Offsets are in code points, and the end is exclusive.
import { h } from "../dom.js";
import { findDecoration } from "./codes.js";
import { sliceShapedText } from "./shaping.js";

/** Return the ranges of the words and punctuation, or of the graphemes, without spaces and direction marks. `end` is the offset of `text`. */
function tokenize(text, snap, end) {
  const segmenter = new Intl.Segmenter(undefined, { granularity: snap === "word" ? "word" : "grapheme" });
  return [...segmenter.segment(text)]
    .map(({ segment }) => ({ start: end, end: (end += [...segment].length), isSpace: /^[\s\p{Cf}]+$/u.test(segment) }))
    .filter((token) => !token.isSpace);
}

/** Tokenize `codePoints`, keeping each of the ordered ranges `codes` as one token. */
function tokenizeAroundCodes(codePoints, snap, codes) {
  const tokenizeRange = (start, end) => tokenize(codePoints.slice(start, end).join(""), snap, start);
  return [...codes.flatMap((code, index) => [...tokenizeRange(codes[index - 1]?.end ?? 0, code.start), code]), ...tokenizeRange(codes.at(-1)?.end ?? 0)];
}

/**
 * Split `text` at tokens, `boundaries` and `decorations`, and return { pieces, attachListeners(element), applyMarks(getMark) }.
 * `pieces` are plain inline elements, which preserve the text's direction, and `element` is their parent. `onSelect({
 * start, end }, isOneToken, inputMethod)` is called for a completed selection, and `onSelectionMove(range,
 * inputMethod)` for one in progress.
 */
export function createTextSelector(text, { snap, boundaries, decorations = [], onSelect, onSelectionMove }) {
  const codePoints = [...text];
  const tokens = tokenizeAroundCodes(codePoints, snap, decorations.filter(({ className }) => className === "code"));
  const offsets = [...new Set([0, codePoints.length, ...boundaries, ...[...tokens, ...decorations].flatMap(({ start, end }) => [start, end])])];
  offsets.sort((a, b) => a - b);
  let tokenIndex = 0;
  const atoms = offsets.slice(1).map((end, index) => {
    const start = offsets[index];
    while (tokens[tokenIndex]?.end <= start) tokenIndex++;
    const token = tokens[tokenIndex]?.start <= start ? tokenIndex : undefined;
    return { start, end, token, element: h("span", { "data-token": token, class: findDecoration(decorations, start)?.className }, sliceShapedText(codePoints, start, end)) };
  });

  // The selection spans the tokens from `anchor` to `head`. `head` is also the keyboard cursor.
  let anchor = null;
  let head = 0;
  let isDragging = false;

  const getRange = () => {
    const ends = [anchor ?? head, head];
    return { start: tokens[Math.min(...ends)].start, end: tokens[Math.max(...ends)].end };
  };
  const getTokenIndex = (element) => (element?.dataset.token === undefined ? null : Number(element.dataset.token));

  function setSelection(newAnchor, newHead, inputMethod) {
    [anchor, head] = [newAnchor, newHead];
    const { start, end } = getRange();
    for (const atom of atoms) {
      atom.element.classList.toggle("choosing", anchor !== null && atom.start >= start && atom.end <= end);
      atom.element.classList.toggle("cursor", atom.token === head);
    }
    onSelectionMove({ start, end }, inputMethod);
  }

  function commitSelection(inputMethod) {
    const [result, isOneToken] = [getRange(), (anchor ?? head) === head];
    setSelection(null, head);
    onSelect(result, isOneToken, inputMethod);
  }

  function attachListeners(element) {
    if (!tokens.length) return;
    const addListener = (type, listener) => element.addEventListener(type, listener);
    let isTouch = false;
    let clickCount = 0;
    addListener("pointerdown", (event) => {
      isTouch = event.pointerType === "touch";
      const token = getTokenIndex(event.target);
      if (isTouch || event.button || token === null) return;
      isDragging = true;
      element.setPointerCapture(event.pointerId);
      setSelection(token, token);
    });
    // WebKit starts its own selection when a drag leaves the text, unless `mousedown` is cancelled.
    addListener("mousedown", (event) => {
      clickCount = event.detail;
      if (!isDragging) return;
      event.preventDefault();
      element.focus({ preventScroll: true });
    });
    addListener("pointermove", (event) => {
      const hovered = isDragging && document.elementFromPoint(event.clientX, event.clientY);
      if (hovered && element.contains(hovered)) setSelection(anchor, getTokenIndex(hovered) ?? head);
    });
    addListener("lostpointercapture", () => {
      if (isDragging) commitSelection(clickCount > 1 ? "doubleClick" : "pointer");
      isDragging = false;
    });
    // On a touch screen, the participant taps the first and the last word, since dragging scrolls.
    addListener("click", (event) => {
      if (!isTouch) return;
      const [token, isSecond] = [getTokenIndex(event.target), anchor !== null];
      if (token === null) return;
      setSelection(anchor ?? token, token, "touch");
      if (isSecond) commitSelection("pointer");
    });
    addListener("blur", () => isDragging || setSelection(null, head));
    addListener("keydown", (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      const forwardStep = element.dir === "rtl" ? -1 : 1;
      const targetIndex = { ArrowRight: head + forwardStep, ArrowLeft: head - forwardStep, Home: 0, End: tokens.length - 1 }[event.key];
      if (targetIndex !== undefined) setSelection(event.shiftKey ? (anchor ?? head) : null, tokens[targetIndex] ? targetIndex : head, "key");
      else if (event.key === " ") commitSelection("key");
      else if (event.key === "Escape") setSelection(null, head);
      else return;
      event.preventDefault();
    });
    setSelection(null, 0);
  }

  function applyMarks(getMark) {
    for (const atom of atoms) atom.element.dataset.mark = getMark(atom) ?? "";
  }

  return { pieces: atoms.map((atom) => atom.element), attachListeners, applyMarks };
}
