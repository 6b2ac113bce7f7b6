import { h } from "../dom.js";
import { createRadioGroup } from "./choice.js";
import { createCriterionControl, renderLevel } from "./criterion.js";

export const countSteps = ({ low, high, step }) => Math.round((high - low) / step);

/** Create a control with one button for each value of the criterion's scale, highest first. */
export function createScaleControl(criterion, position) {
  const levels = Array.from({ length: countSteps(criterion) + 1 }, (_, index) => {
    const value = Number((criterion.high - index * criterion.step).toFixed(10));
    return criterion.levels.find((level) => level.value === value) ?? { value };
  });
  // Unlabelled values are shown in one row, lowest first.
  const renderInputs = (field) => (criterion.levels.length ? renderLevelButtons(levels, field) : renderLevelButtons([...levels].reverse(), field, "levels bare"));
  return createCriterionControl(criterion, position, { role: "radiogroup", digits: [...mapDigitsToLevels(levels).keys()], renderInputs });
}

/** Render a button for each level, and return { inputs, handleDigit(digit) }. */
export function renderLevelButtons(levels, { id, score, setScore, onCommit }, className = "levels") {
  const digits = new Map([...mapDigitsToLevels(levels)].map(([digit, level]) => [level, digit]));
  const options = levels.map((level) => ({ ...level, digit: digits.get(level), attributes: { class: "level" }, content: renderLevel(level) }));
  const { labels, handleDigit } = createRadioGroup(options, { name: id, selectedValue: score, onSelect: ({ value, label }) => setScore(value, label), onCommit });
  return { inputs: h("div", { class: className }, labels), handleDigit };
}

/** Map each digit to the level of that value, with 0 for 10. The map is empty unless it covers every level. */
function mapDigitsToLevels(levels) {
  const keys = new Map(levels.map((level) => [level.value === 10 ? "0" : String(level.value), level]));
  const isCovered = keys.size === levels.length && [...keys.keys()].every((key) => key.length === 1);
  return isCovered ? keys : new Map();
}
