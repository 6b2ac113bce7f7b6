// The page of a rating study, composed from its protocol. kind.js documents the interface.
import { renderTermList } from "../components/codes.js";
import { createCommentControl } from "../components/comment.js";
import { createSegmentTable } from "../components/document.js";
import { createPostEditControl } from "../components/editing.js";
import { createSpanControl } from "../components/marking.js";
import { createPassageDisplay } from "../components/passage.js";
import { createPreferenceControl, createRankControl } from "../components/ranks.js";
import { createCorrectionControl, renderUnitDetails } from "../components/review.js";
import { countSteps, createScaleControl } from "../components/scale.js";
import { createSliderControl } from "../components/slider.js";
import { renderMarkingGuide } from "../components/typology.js";
import { createUserParagraph, h } from "../dom.js";
import { renderTutorialStep } from "../steps/tutorial.js";
import { getLetter, t, translateTerm } from "../strings.js";

const MAX_BUTTON_STEPS = 10;

export const getVariants = (study) => [study.in_order && "document", study.localisation && "review", study.is_direct && "direct", study.measure, study.side_by_side > 1 && "screens"].filter(Boolean);

export const createDocumentView = createSegmentTable;

export const steps = { instructions: renderTutorialStep };

export const renderInstructions = (study) => [
  h("p", {}, t("instructions.about"), " ", t("instructions.tasks")),
  study.localisation && h("p", {}, t("review.about")),
  study.has_premarks && h("p", {}, t("instructions.premarks")),
  study.against !== "source" && h("p", {}, t(`instructions.${study.against}`)),
  h(
    "div",
    { class: "columns guides" },
    study.severities.length > 0 && renderMarkingGuide(study),
    createScoreControls(study, "guide").map((control) => control.renderGuide()),
  ),
];

export function composeItem(study, item) {
  const layout = (item.members ? composeSideBySide : composeSingleItem)(study, item);
  const renderItemNotice = () => (item.instructions ? [h("div", { class: "notice about-item" }, createUserParagraph(item.instructions))] : []);

  function arrangeElements(displayElements, fields) {
    displayElements[0].append(...renderTermList(study, item));
    return [...(item.details ? renderUnitDetails(item) : []), ...renderItemNotice(), ...layout.arrangeElements(displayElements, fields)];
  }

  return { ...layout, arrangeElements };
}

function composeSingleItem(study, item) {
  const isMarked = study.severities.length > 0;
  const spanControl = isMarked && createSpanControl(study, item);
  const remarkControls = createRemarkControls(study, item);
  const first = [spanControl, study.measure === "edit_rate" && createPostEditControl(study.target, item)];
  return {
    displays: [...createOriginalDisplays(study, spanControl.getSourceElement), ...(isMarked ? [] : [createPassageDisplay("translation", study.target)])],
    controls: [...first.filter(Boolean), ...createScoreControls(study, item.id), ...remarkControls],
    arrangeElements(displayElements, fields) {
      const text = fields.splice(0, Number(isMarked));
      const commentFields = fields.splice(fields.length - remarkControls.length);
      const controls = fields.length ? [h("div", { class: "controls" }, fields)] : [];
      return [h("div", { class: "passages" }, displayElements, text), ...controls, ...commentFields];
    },
  };
}

/** Compose a screen with the original above one column for each translation. */
function composeSideBySide(study, { members }) {
  const isMarked = study.severities.length > 0;
  const isPair = study.measure === "rank" && members.length === 2;
  const columns = members.map((member, index) => {
    const letter = getLetter(member.column ?? index);
    const label = t("task.lettered", { letter });
    const memberControls = [
      isMarked && createSpanControl(study, member, label),
      ...createScoreControls(study, member.id),
      study.measure === "rank" && !isPair && createRankControl(member, letter, members.length),
      ...createRemarkControls(study, member),
    ];
    const renderTranslation = () => !isMarked && createPassageDisplay("translation", study.target, label)(member);
    return { label, renderTranslation, controls: memberControls.filter(Boolean).map((control) => bindToMember(control, member)) };
  });

  function arrangeElements(displayElements, fields) {
    const renderColumn = ({ label, renderTranslation, controls }) => {
      const memberControls = fields.splice(0, controls.length);
      const top = renderTranslation() || memberControls.shift();
      return h("section", { class: "rival", "aria-label": label }, top, h("div", { class: "controls" }, memberControls));
    };
    const columnGroup = h("div", { class: study.side_by_side > 2 ? "rivals wide" : "rivals" }, columns.map(renderColumn));
    return [h("div", { class: "passages shared" }, displayElements), columnGroup, ...fields.map((field) => h("div", { class: "controls" }, field))];
  }

  const controls = [...columns.flatMap((column) => column.controls), ...(isPair ? [createPreferenceControl(members)] : [])];
  return { displays: createOriginalDisplays(study), controls, arrangeElements };
}

/** Return a copy of `control` that operates on the part of a screen's answer that belongs to `member`. */
function bindToMember(control, member) {
  const bindMethod = (method) => method && ((answer) => method(answer[member.id] ?? {}));
  return {
    ...control,
    isAnswered: bindMethod(control.isAnswered),
    hasInput: bindMethod(control.hasInput),
    getSummary: bindMethod(control.getSummary),
    render: (context) => control.render({ ...context, answer: (context.answer[member.id] ??= {}) }),
  };
}

const createOriginalDisplays = ({ against, source, target }, getSourceElement) =>
  [against !== "reference" && createPassageDisplay("source", source, undefined, getSourceElement), against !== "source" && createPassageDisplay("reference", target)].filter(Boolean);

const createRemarkControls = (study, member) =>
  [study.corrections && createCorrectionControl(study.target, member), study.comment_limit && createCommentControl(study.comment_limit)].filter(Boolean);

const createScoreControls = (study, name) =>
  study.criteria.map(localizeCriterion).map((criterion, position) =>
    (countSteps(criterion) > MAX_BUTTON_STEPS ? createSliderControl : createScaleControl)(criterion, `${name}-${position}`),
  );

function localizeCriterion(criterion) {
  if (!criterion.built_in) return criterion;
  const translateFields = (entry, ...keys) => ({ ...entry, ...Object.fromEntries(keys.map((key) => [key, translateTerm(entry[key])])) });
  const levels = criterion.levels.map((level) => translateFields(level, "label", "description"));
  return { ...translateFields(criterion, "title", "question", "definition"), levels };
}
