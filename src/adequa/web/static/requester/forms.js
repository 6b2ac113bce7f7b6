// Form behaviour for all requester pages. Listeners are delegated to the document, so they cover refreshed content.

// A message about a setting starts with its key in backticks, as in "`task_size` must" or "In entry 2 of `indicators`,".
const SETTING_KEY = /^((?:In (?:entry \d+ of )?)?)`(\w+)`/gm;

/** Replace the keys of settings in `message` with the labels of the fields of `form` that set them. */
function labelSettings(form, message) {
  return message.replace(SETTING_KEY, (match, prefix, key) => {
    const field = form.querySelector(`[name="${key}"]:not([type=file]), [data-setting="${key}"]`);
    const label = field?.closest(".field")?.firstElementChild.textContent;
    return label ? `${prefix}“${label}”` : match;
  });
}

function showFormError(form, message) {
  const notice = Object.assign(document.createElement("p"), { className: "notice error", textContent: message, tabIndex: -1 });
  notice.setAttribute("role", "alert");
  notice.dataset.problem = "";
  const container = form.querySelector("[data-problem-here]");
  if (container) container.append(notice);
  else if (form.matches(".action")) (form.closest(".card") ?? document.querySelector("main")).prepend(notice);
  else form.prepend(notice);
  notice.focus();
}

// Submit with fetch, so that a rejected form keeps its input and its selected files.
async function submitForm(form, button, confirmedAmount) {
  const body = new FormData(form, button);
  if (confirmedAmount) body.set("confirmed", confirmedAmount);
  for (const oldNotice of document.querySelectorAll("[data-problem]")) oldNotice.remove();
  form.setAttribute("aria-busy", "true");
  try {
    const response = await fetch(form.getAttribute("action"), { method: "POST", body, headers: { accept: "application/json" } });
    if (response.redirected) return showFormError(form, "You are signed out. Sign in again, then reload this page.");
    const { error, confirmed, location: next } = await response.json();
    // The server asks for confirmation of an amount that only it can compute.
    if (confirmed) return confirm(`${error} Save it?`) && (await submitForm(form, button, confirmed));
    if (error) return showFormError(form, labelSettings(form, error));
    const target = new URL(next, location.href);
    if (target.pathname !== location.pathname) return location.assign(target);
    form.reset();
    // A live page cancels this event and updates itself in place.
    if (document.dispatchEvent(new CustomEvent("adequa:changed", { cancelable: true }))) location.reload();
  } catch {
    showFormError(form, "The request failed. Check that the server is running. If you changed a file after choosing it, choose it again.");
  } finally {
    form.removeAttribute("aria-busy");
  }
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.hasAttribute("aria-busy") || (form.dataset.confirm && !confirm(form.dataset.confirm))) return event.preventDefault();
  if (!form.hasAttribute("data-fetch")) return;
  event.preventDefault();
  submitForm(form, event.submitter);
});

// Expand a collapsed section that contains an invalid field, so that the field can be corrected.
document.addEventListener("invalid", (event) => event.target.closest("details")?.setAttribute("open", ""), true);

async function copyToClipboard(button) {
  // The clipboard API is unavailable over plain HTTP, where only a selection can be copied.
  if (navigator.clipboard) await navigator.clipboard.writeText(button.dataset.copy);
  else {
    const field = Object.assign(document.createElement("textarea"), { className: "visually-hidden", value: button.dataset.copy });
    button.after(field);
    field.select();
    document.execCommand("copy");
    field.remove();
    button.focus();
  }
  if (button.textContent === "Copied") return;
  const label = button.textContent;
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = label), 2000);
}

document.addEventListener("click", ({ target }) => {
  if (target.matches("[data-copy]")) copyToClipboard(target);
  if (target.matches("[data-remove]")) target.closest(".repeated").remove();
  if (target.matches("[data-add]")) {
    const template = document.getElementById(target.dataset.add);
    template.before(template.content.cloneNode(true));
    template.previousElementSibling.querySelector("input, textarea").focus();
  }
});

function updateConditionalFields() {
  for (const fieldset of document.querySelectorAll("[data-when]")) {
    const [name, values] = fieldset.dataset.when.split("=");
    fieldset.hidden = fieldset.disabled = !values.split("|").includes(fieldset.closest("form").elements[name].value);
  }
}

// Revealing a fieldset with data-selects="NAME=VALUE" fills in that field, unless the field has a value.
document.addEventListener("change", ({ target }) => {
  for (const fieldset of document.querySelectorAll("[data-selects]")) {
    const [name, value] = fieldset.dataset.selects.split("=");
    const field = target.form?.elements[name];
    if (field && fieldset.dataset.when === `${target.name}=${target.value}`) field.value ||= value;
  }
});
document.addEventListener("change", updateConditionalFields);
addEventListener("pageshow", updateConditionalFields);
updateConditionalFields();
document.querySelector("[data-send-at-once]")?.requestSubmit();
