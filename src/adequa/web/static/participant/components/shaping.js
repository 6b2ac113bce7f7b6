// WebKit shapes the text of each element separately, which disconnects the letters of an Arabic word that is split
// into elements. A zero-width joiner on each side of the split restores their joined forms.
import { h } from "../dom.js";

// The letters from U+0600 to U+08FF with the Unicode Joining_Type D or C, which connect to the following letter.
const JOINS_NEXT = /[\u0620\u0626\u0628\u062a-\u062e\u0633-\u0647\u0649\u064a\u066e\u066f\u0678-\u0687\u069a-\u06bf\u06c1\u06c2\u06cc\u06ce\u06d0\u06d1\u06fa-\u06fc\u06ff\u0712-\u0714\u071a-\u071d\u071f-\u0727\u0729\u072b\u072d\u072e\u074e-\u0758\u075c-\u076a\u076d-\u0770\u0772\u0775-\u0777\u077a-\u077f\u07ca-\u07ea\u07fa\u08a0-\u08a9\u08af\u08b0\u08b3-\u08b8\u08ba-\u08c8]\p{Mn}*$/u;
// The letters of Arabic, Syriac and N'Ko, except the hamzas, connect to the preceding letter.
const JOINS_PREVIOUS = /(?![\u0621\u0674])(?=\p{L})[\u0620-\u077f\u07ca-\u07ea\u07fa\u08a0-\u08c8]/u;
// The number of code points that covers a letter and its diacritics.
const MAX_CLUSTER_LENGTH = 8;

let needsJoiners;

/** Return whether two letters in separate elements have another width than in one element. */
function isShapedPerElement() {
  const samples = [h("span", {}, "عع"), h("span", {}, h("span", {}, "ع"), h("span", {}, "ع"))];
  const probe = h("div", {}, samples.map((sample) => h("p", {}, sample)));
  document.body.append(probe);
  const [joinedWidth, splitWidth] = samples.map((sample) => sample.getBoundingClientRect().width);
  probe.remove();
  return Math.abs(joinedWidth - splitWidth) > 0.5;
}

function getJoiner(codePoints, offset) {
  const isJoined = JOINS_PREVIOUS.test(codePoints[offset] ?? "") && JOINS_NEXT.test(codePoints.slice(Math.max(offset - MAX_CLUSTER_LENGTH, 0), offset).join(""));
  return isJoined && (needsJoiners ??= isShapedPerElement()) ? "\u200d" : "";
}

/** Return the text to display for `codePoints` from `start` to `end`, with its letters shaped as in the whole text. */
export const sliceShapedText = (codePoints, start, end) => getJoiner(codePoints, start) + codePoints.slice(start, end).join("") + getJoiner(codePoints, end);
