import { getLanguageAttributes, h } from "../dom.js";
import { getLanguageName, t } from "../strings.js";
import { renderDecoratedText } from "./codes.js";
import { renderMedia } from "./media.js";

/**
 * Create a display of the item's text `field`, between its context segments `before` and `after`. The browser must
 * neither translate the text nor guess its direction. `getTextElement()` may supply the text's element.
 */
export const createPassageDisplay = (field, language, label, getTextElement) => (item) => {
  const media = field === "source" && item.media && renderMedia(item.media);
  const body = [media, (!media || item[field].trim()) && (getTextElement?.() ?? renderText(item, field, language))];
  return renderPassage(item, field, language, body, label);
};

export const renderText = (item, field, language, attributes = {}, content = renderDecoratedText(item, field)) =>
  item[field]?.trim()
    ? h("p", { class: "text", translate: "no", ...getLanguageAttributes(language), ...attributes }, content)
    : h("p", { class: "empty muted" }, t(`task.${field}.empty`));

/** Render `body` with a heading and its context. `label` replaces the default heading of field and language. */
export function renderPassage(item, field, language, body, label) {
  const renderContext = (position) => {
    const texts = (item[position] ?? []).filter((neighbour) => neighbour[field]?.trim()).map((neighbour) => renderDecoratedText(neighbour, field));
    const lines = h("div", { translate: "no", ...getLanguageAttributes(language) }, texts.map((text) => h("p", {}, text)));
    const ariaAttributes = { tabindex: 0, role: "group", "aria-label": t(`task.${position}`) };
    return texts.length > 0 && h("div", { class: `context ${position}`, ...ariaAttributes }, lines);
  };
  const hasContext = field === "translation" && (item.before?.length || item.after?.length);
  const names = [t(`task.${field}`), getLanguageName(language), hasContext && t("task.highlighted")];
  const heading = h("h2", {}, label ?? names.filter(Boolean).join(" · "));
  return h("div", { class: `passage ${field}` }, heading, renderContext("before"), h("div", { class: "body" }, body), renderContext("after"));
}
