import { h } from "../dom.js";

/** Create a textarea that grows with its text. Its style must set `field-sizing: content`, which this emulates if needed. */
export function createGrowingTextarea(attributes, text) {
  const textarea = h("textarea", attributes, text);
  if (CSS.supports("field-sizing", "content")) return textarea;

  function fitHeight() {
    // Measuring shrinks the page for a moment, which can scroll it.
    const scrollTop = scrollY;
    textarea.style.height = "auto";
    textarea.style.height = `${textarea.scrollHeight + textarea.offsetHeight - textarea.clientHeight}px`;
    scrollTo(scrollX, scrollTop);
  }

  let width;
  new ResizeObserver(() => {
    // A resize inside the observer's callback would raise an error event.
    if (width !== textarea.offsetWidth) requestAnimationFrame(fitHeight);
    width = textarea.offsetWidth;
  }).observe(textarea);
  textarea.addEventListener("input", fitHeight);
  return textarea;
}
