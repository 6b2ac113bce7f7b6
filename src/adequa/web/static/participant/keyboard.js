// Safari ends an IME composition before it reports the Enter that ended it, and gives that event this key code.
const COMPOSITION_KEY_CODE = 229;

// The zeros of Arabic-Indic, Persian, Devanagari, Bengali and full-width digits.
const ZEROS = [0x660, 0x6f0, 0x966, 0x9e6, 0xff10];

function toAsciiDigit(digit) {
  const value = ZEROS.map((zero) => digit.codePointAt(0) - zero).find((value) => value >= 0 && value < 10);
  return value ?? digit;
}

/** Parse a number with localized digits or separators, such as ٧٥ or 2,5. Returns NaN if `text` is invalid. */
export function parseNumber(text) {
  const normalized = text.replace(/\p{Nd}/gu, toAsciiDigit).replace(/[,٫،．]/, ".").replace(/[−－]/, "-").replace(/[\s\p{Cf}]/gu, "");
  return /^-?(\d+\.?\d*|\.\d+)$/.test(normalized) ? Number(normalized) : NaN;
}

/** Return the digit of a key event, also on layouts whose top row types other characters, or null. */
export function getDigit(event) {
  const digit = parseNumber(event.key ?? "");
  return Number.isNaN(digit) ? (/^Digit(\d)$/.exec(event.code)?.[1] ?? null) : String(digit);
}

/** Return whether the key `event` belongs to an input method's composition. */
export const isCompositionKey = (event) => event.isComposing || event.keyCode === COMPOSITION_KEY_CODE;

/** Return whether `event` is an Enter that submits a text field. */
export const isSubmitKey = (event) => event.key === "Enter" && !event.shiftKey && !isCompositionKey(event);

/** Return whether `event` is for the browser, an open dialog or the focused element. */
export function isHandledElsewhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing || event.defaultPrevented) return true;
  if (event.target.closest("[inert], dialog, select, textarea, input[type=text]")) return true;
  return event.key === "Enter" && event.target.closest("a, audio, button, summary, video") !== null;
}
