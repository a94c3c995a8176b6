// Each action builds an API request from its form. If it starts a job, the browser then opens what the job made.

const CONTRIBUTIONS_SHOWN = 8;

const ACTIONS = {
  upload: {
    request(form) {
      const fields = [...form.querySelectorAll("#chosen [name]")];
      const options = fields.map((field) => [field.name, field.dataset.cell ? asTyped(field) : field.value]).filter(([, value]) => value !== "");
      const query = options.length ? `?${new URLSearchParams(options)}` : "";
      return { method: "POST", path: `/datasets${query}`, file: filled(form.elements.file).files[0] };
    },
  },
  train: {
    request(form) {
      const { name, promote } = form.elements;
      const naming = name.value ? { name: name.value, promote: promote.checked && undefined } : {};
      return { method: "POST", path: "/models", json: { ...naming, ...recipe(form) } };
    },
  },
  crossValidate: {
    request(form) {
      const folds = form.elements.folds.valueAsNumber;
      const json = { by: segments(form), ...recipe(form) };
      if (folds) json.resampling ??= { method: json.ordered || json.time_column ? "forward" : "kfold", folds };
      return { method: "POST", path: "/evaluations/cross-validation", json };
    },
  },
  test: {
    request(form) {
      const json = { model: form.dataset.model, dataset: filled(form.elements.rows).value.trim(), by: segments(form), gate: gate(form) };
      return { method: "POST", path: "/evaluations/test", json };
    },
  },
  serveRecipe: {
    request(form) {
      const json = { name: filled(form.elements.name).value, dataset: form.dataset.dataset, ...JSON.parse(form.dataset.recipe) };
      return { method: "POST", path: "/models", json };
    },
  },
  handOff: {
    request(form) {
      const decision = { rule: "min_confidence", confidence: filled(form.elements.confidence).valueAsNumber };
      return { method: "POST", path: `/models/${form.dataset.model}/update`, json: { decision, promote: form.elements.promote?.checked } };
    },
  },
  predict: {
    request(form) {
      const cells = [...form.querySelectorAll("[data-column]")].map((field) => [JSON.parse(field.dataset.column), cell(field)]);
      const row = form.elements.row ? jsonObject(form.elements.row, "The row") : Object.fromEntries(cells);
      return { method: "POST", path: `/models/${form.dataset.model}/predict`, json: { rows: [row], explain: CONTRIBUTIONS_SHOWN, record: false } };
    },
    done: showPrediction,
    edited: showStaleness,
    failed: () => (document.querySelector("#prediction").hidden = true),
  },
  promote: {
    request(form) {
      const json = { version: Number(filled(form.elements.version).value) };
      return { method: "PUT", path: `/models/${form.dataset.name}/live`, json };
    },
    done: (model) => location.assign(`/ui/models/${model.id}`),
  },
  record: {
    request(form) {
      const json = { id_column: cell(form.elements.id_column) ?? undefined, keep_days: filled(form.elements.keep_days).valueAsNumber };
      if (form.dataset.columns) json.columns = JSON.parse(form.dataset.columns);
      return { method: "PUT", path: `/models/${form.dataset.name}/recording`, json };
    },
    done: () => location.reload(),
  },
  stopRecording: {
    request: (form) => ({ method: "DELETE", path: `/models/${form.dataset.name}/recording` }),
    done: () => location.reload(),
  },
  traffic: {
    request: (form) => ({ method: "POST", path: `/models/${form.dataset.name}/traffic`, json: {} }),
  },
  checkDrift: {
    request(form) {
      const { rows, reference, period, time_column } = form.elements;
      const json = { model: form.dataset.model, dataset: given(rows), reference: given(reference), period: given(period), time_column: given(time_column) };
      return { method: "POST", path: "/drift-checks", json };
    },
  },
  retrain: {
    request(form) {
      // The box starts ticked for the live version, whose retraining the server may hold back.
      const box = form.elements.promote;
      const json = { dataset: given(form.elements.rows), promote: box?.checked && box.defaultChecked ? undefined : box?.checked };
      return { method: "POST", path: `/models/${form.dataset.model}/retrain`, json };
    },
  },
};

// Return a field's text, or undefined if the field is empty or absent, so that JSON leaves it out.
function given(field) {
  return (field?.required ? filled(field) : field)?.value.trim() || undefined;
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

// Names and levels come as JSON, since HTML would change some of their characters.
function recipe(form) {
  const { target, algorithm, encoder, group_column, duplicates, more } = form.elements;
  const rest = jsonObject(more, "The rest of the recipe");
  const ticked = new FormData(form).getAll("exclude").map((name) => JSON.parse(name));
  return {
    dataset: form.dataset.dataset,
    target: JSON.parse(filled(target).value),
    algorithm: algorithm.value,
    encoder: (encoder && cell(encoder)) ?? undefined,
    group_column: cell(group_column) ?? undefined,
    duplicates: duplicates.value || undefined,
    ...rest,
    ...(ticked.length && { exclude: ticked.concat(rest.exclude ?? []) }),
  };
}

function segments(form) {
  const column = form.elements.by.value;
  return column ? [column] : undefined;
}

function gate(form) {
  const { against, promote } = form.elements;
  const bounds = [...form.querySelectorAll("[data-least]")].filter((field) => field.value);
  const checks = {
    ...(bounds.length && { min: Object.fromEntries(bounds.map((field) => [field.dataset.least, field.valueAsNumber])) }),
    ...(against?.checked && { against: form.dataset.name }),
    ...(promote?.checked && { promote: true }),
  };
  return Object.keys(checks).length ? checks : undefined;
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

function wire(box) {
  const { request, done, failed, edited } = ACTIONS[box.dataset.action];
  const form = box.closest("form");
  const [button, job, alert, command] = ["button", ".job", ".error", ".curl"].map((part) => box.querySelector(`:scope > ${part}`));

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

  async function act() {
    alert.hidden = true;
    button.ariaDisabled = "true";
    try {
      const asked = request(form);
      if (job) location.assign(`/ui${await runJob(job, asked)}`);
      else done(await send(asked));
      answered = asked;
      preview(); // the form may have been edited meanwhile
    } catch (error) {
      failed?.();
      alert.hidden = false;
      alert.textContent = error.message;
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

document.querySelectorAll("[data-action]").forEach(wire);
