// This script wires each button to its action, and reads the forms' fields.

// Return a field's text, or undefined if the field is empty, disabled or absent, so that JSON leaves it out.
function given(field) {
  if (!field || field.disabled) return undefined;
  return (field.required ? filled(field) : field).value.trim() || undefined;
}

function givenNumber(field) {
  return given(field) && field.valueAsNumber;
}

function filled(field) {
  if (!field.value) throw new Error(field.validationMessage);
  return field;
}

function jsonObject(field, what) {
  let parsed;
  try {
    parsed = JSON.parse(field.value.trim() || "{}");
  } catch (error) {
    throw new Error(`${what} is not JSON: ${error.message}`);
  }
  if (!parsed || typeof parsed !== "object" || Array.isArray(parsed)) throw new Error(`${what} must be a JSON object.`);
  return parsed;
}

// Return a field's value. Until the user edits it, that comes from data-cell, since HTML may have changed some characters.
function asTyped(field) {
  return field.value === field.defaultValue ? JSON.parse(field.dataset.cell) : field.value;
}

function cell(field) {
  if (field.tagName === "SELECT") return JSON.parse(field.value);
  if (field.value === "") return null;
  if (field.type === "number") return field.valueAsNumber;
  return asTyped(field);
}

// Return the lines of a field that holds a list, with one item to a line.
function lines(field) {
  return field.value.split("\n").map((line) => line.trim()).filter(Boolean);
}

function withQuery(path, options) {
  const query = new URLSearchParams(Object.entries(options).filter(([, value]) => (value ?? "") !== ""));
  return query.size ? `${path}?${query}` : path;
}

function wire(box) {
  const { request, question, done, failed, edited } = ACTIONS[box.dataset.action];
  const form = box.closest("form");
  const [button, job, asking, alert, command] = ["button", ".job", ".question", "[role=alert]", ".curl"].map((part) => box.querySelector(`:scope > ${part}`));

  let answered;

  function preview() {
    let next = null;
    try {
      next = request(form);
    } catch {
      // There is no request until the form is filled in.
    }
    showCurl(command, next);
    if (answered) edited?.(JSON.stringify(next) !== JSON.stringify(answered));
  }

  // Show a question, and return whether its first button was pressed. Editing the form answers no.
  async function agrees(words) {
    if (!words) return true;
    asking.querySelector("p").textContent = words;
    asking.hidden = false;
    const [yes, no] = asking.querySelectorAll("button");
    no.focus();
    const answer = await new Promise((resolve) => {
      yes.onclick = () => resolve(true);
      no.onclick = form.oninput = () => resolve(false);
    });
    if (asking.contains(document.activeElement)) button.focus();
    asking.hidden = true;
    return answer;
  }

  async function act() {
    alert.hidden = true;
    button.ariaDisabled = "true";
    try {
      await PREPARING.get(form);
      const asked = request(form);
      if (!(await agrees(await question?.(form, asked)))) return;
      if (job) location.assign(`/ui${await runJobs(job, asked)}`);
      else done(await send(asked), form, asked);
      answered = asked;
      preview(); // the form may have been edited meanwhile
    } catch (error) {
      failed?.();
      alert.hidden = false;
      alert.textContent = inConsoleWords(error.message, form);
      if (job?.contains(document.activeElement)) button.focus(); // its Cancel button is gone
    } finally {
      button.ariaDisabled = null;
    }
  }

  form.addEventListener("input", preview);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    if (event.submitter === button && !button.ariaDisabled) act();
  });
  // Enter would press the form's first button, which may be another action's.
  box.closest("section, form").addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || !event.target.matches("section input")) return;
    event.preventDefault();
    form.requestSubmit(button);
  });
  button.disabled = false;
  preview();
}

// A label with data-when="format=sql" is shown, and its field used, only while `format` has that value.
for (const label of document.querySelectorAll("[data-when]")) {
  const [name, value] = label.dataset.when.split("=");
  const field = label.control.form.elements[name];
  field.addEventListener("input", () => (label.hidden = label.control.disabled = field.value !== value));
}

// A form's button waits for its promise here, which fills in a field.
const PREPARING = new WeakMap();

document.querySelectorAll("[data-action]").forEach(wire);
