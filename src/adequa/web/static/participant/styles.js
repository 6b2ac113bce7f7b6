import { h } from "./dom.js";

const RETRY_MS = 2000;

/** Apply the CSS text `styles` through the CSSOM, since the Content Security Policy forbids a <style> element. */
export function applyStyles(styles) {
  if (!document.adoptedStyleSheets) return insertIntoLinkedSheet(styles);
  const styleSheet = new CSSStyleSheet();
  styleSheet.replaceSync(styles);
  document.adoptedStyleSheets = [styleSheet];
}

/** Safari before 16.4 cannot construct a style sheet, so load an empty one and insert `styles` as one rule. */
function insertIntoLinkedSheet(styles) {
  const onload = ({ target }) => target.sheet.insertRule(`@media all {${styles}}`);
  const onerror = () => setTimeout(insertIntoLinkedSheet, RETRY_MS, styles);
  document.head.append(h("link", { rel: "stylesheet", href: "/static/participant/empty.css", onload, onerror }));
}
