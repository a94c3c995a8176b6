// Each action builds an API request from its form. If it starts a job, the browser then opens what the job made.
// Otherwise `done` gets the reply. An action's `question`, if it gives one, must be answered first.

const CONTRIBUTIONS_SHOWN = 8;

const ACTIONS = {
  upload: {
    request: (form) => upload(form, given(form.elements.name)),
  },
  append: {
    request(form) {
      const path = withQuery(`/datasets/${form.dataset.dataset}/append`, { key: cell(form.elements.key), ...fileOptions(form) });
      return { method: "POST", path, file: filled(form.elements.file).files[0] };
    },
  },
  train: {
    request(form) {
      const { name, promote } = form.elements;
      const naming = given(name) ? { name: given(name), promote: promote.checked && undefined } : {};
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
      const json = { model: form.dataset.model, dataset: given(form.elements.rows), by: segments(form), gate: gate(form) };
      if (!json.dataset) json.traffic = {};
      return { method: "POST", path: "/evaluations/test", json };
    },
  },
  serveRecipe: {
    request(form) {
      const json = { name: given(form.elements.name), dataset: form.dataset.dataset, ...JSON.parse(form.dataset.recipe) };
      return { method: "POST", path: "/models", json };
    },
  },
  importModel: {
    request: (form) => ({ method: "POST", path: withQuery("/models/import", { name: given(form.elements.name) }), file: filled(form.elements.file).files[0] }),
  },
  handOff: {
    request(form) {
      const { confidence, cost, label } = form.elements;
      const action = asTyped(filled(label)).trim();
      if (confidence) return changeOfRule(form, { rule: "min_confidence", confidence: givenNumber(confidence), action });
      const { loss, actions = [], ...rest } = JSON.parse(form.dataset.costs);
      const rows = Object.entries(loss).map(([actual, costs]) => [actual, { ...costs, [action]: givenNumber(cost) }]);
      return changeOfRule(form, { ...rest, loss: Object.fromEntries(rows), actions: [action, ...actions.slice(1)] });
    },
  },
  threshold: {
    request: (form) => changeOfRule(form, { rule: "threshold", threshold: givenNumber(form.elements.threshold) }),
  },
  costs: {
    request(form) {
      const classes = JSON.parse(form.dataset.classes);
      const row = (actual, cost) => Object.fromEntries(classes.filter((each) => each !== actual).map((each) => [each, cost]));
      const rows = classes.map((actual, place) => [actual, row(actual, givenNumber(form.elements.cost[place]))]);
      return changeOfRule(form, { rule: "min_loss", loss: Object.fromEntries(rows) });
    },
  },
  plainRule: {
    request: (form) => changeOfRule(form, null),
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
  score: {
    request(form) {
      const { file, rows, name, reasons, top, prefix } = form.elements;
      if (!file.value === !given(rows)) throw new Error("Choose either a file or a stored dataset.");
      const stored = given(name) && `${given(name).replace(/-scored$/, "")}-unscored`;
      const json = { dataset: given(rows) ?? stored, name: given(name), reasons: givenNumber(reasons), top: givenNumber(top), prefix: prefix.value || undefined };
      return { method: "POST", path: `/models/${form.dataset.model}/score`, json, after: file.value ? upload(form, stored) : undefined };
    },
  },
  download: {
    request(form) {
      const { format, table, dialect } = form.elements;
      const path = withQuery(`/models/${form.dataset.model}/export`, { format: format.value, table: given(table), dialect: given(dialect) });
      return { method: "GET", path, saveAs: `${form.dataset.model}.${format.value}` };
    },
    done(content, _, { saveAs }) {
      const href = URL.createObjectURL(content);
      Object.assign(document.createElement("a"), { href, download: saveAs }).click();
      setTimeout(() => URL.revokeObjectURL(href), 60_000);
    },
  },
  promote: {
    request: (form) => ({ method: "PUT", path: `/models/${form.dataset.name}/live`, json: { version: Number(form.dataset.version) } }),
    done: (model) => openWithNotice(`/ui/models/${model.id}`, `${model.name}@${model.version} is now live.`, model.warnings),
  },
  record: {
    request(form) {
      const { id_column, keep_days, columns, types } = form.elements;
      const further = columns.value === columns.defaultValue ? asTyped(columns) : lines(columns);
      const json = { id_column: cell(id_column) ?? undefined, keep_days: givenNumber(keep_days), columns: further.length ? further : undefined };
      if (given(types)) json.types = Object.fromEntries(lines(types).map((line) => line.split(/\s*:\s*(?=[^:]*$)/).concat("").slice(0, 2)));
      return { method: "PUT", path: `/models/${form.dataset.name}/recording`, json };
    },
    async question(form, { json: { keep_days } }) {
      if (keep_days <= 0) throw new Error("“Days to keep” must be more than 0.");
      const lost = await send({ method: "GET", path: withQuery(`/ui/models/${form.dataset.name}/expiring`, { keep_days }) });
      return erasure(lost.predictions, lost.outcomes);
    },
    done: (recording) => openWithNotice(null, `The traffic of ${recording.name} is being recorded.`),
  },
  stopRecording: {
    request: (form) => ({ method: "DELETE", path: `/models/${form.dataset.name}/recording` }),
    async question(_, { path }) {
      const { row_count, outcome_count } = await send({ method: "GET", path });
      return erasure(row_count, outcome_count);
    },
    done: () => openWithNotice(null, "The recording has been stopped and erased."),
  },
  outcomes: {
    request: (form) => ({ method: "POST", path: `/models/${form.dataset.name}/outcomes`, file: filled(form.elements.file).files[0], type: "text/csv" }),
    done: ({ received, warnings }) => openWithNotice(null, `The file had ${counted(received, "outcome")}. The counts below show how many match a prediction.`, warnings),
  },
  traffic: {
    request: (form) => ({ method: "POST", path: `/models/${form.dataset.name}/traffic`, json: { name: given(form.elements.name), ...timeWindow(form) } }),
  },
  checkDrift: {
    request(form) {
      const { rows, reference, period, time_column } = form.elements;
      const json = { model: form.dataset.model, dataset: given(rows), reference: given(reference), period: given(period), time_column: given(time_column) };
      if (json.dataset && Object.values(timeWindow(form)).some(Boolean)) throw new Error("The dates are for recorded traffic. Clear them, or the dataset.");
      return { method: "POST", path: "/drift-checks", json: { ...json, ...timeWindow(form) } };
    },
  },
  retrain: {
    request(form) {
      const { rows, traffic, serving } = form.elements;
      const json = { dataset: given(rows), traffic: traffic?.checked ? {} : undefined };
      if (!json.dataset && !json.traffic && !("hasNewerRows" in form.dataset)) {
        throw new Error(`There is nothing new to learn. Choose a dataset${traffic ? ", or add the traffic" : ", or append rows to its own"}.`);
      }
      // With `promote` left out, the server may hold back a successor of the live version, and serves no other's.
      if (serving?.value === "untested") json.promote = "isLive" in form.dataset ? undefined : true;
      else if (serving?.value === "later") json.promote = false;
      else if (serving) json.gate = { require: serving.value };
      return { method: "POST", path: `/models/${form.dataset.model}/retrain`, json };
    },
  },
  monitor: {
    request(form) {
      const { hours, window_days, retrain, require, promote } = form.elements;
      // What the form does not show, such as a gate's bounds, is kept.
      const { gate, every_seconds } = JSON.parse(form.dataset.settings);
      const kept = Object.fromEntries(Object.entries(gate).filter(([, value]) => value !== null));
      const json = {
        every_seconds: hours.value === hours.defaultValue ? every_seconds : 3600 * givenNumber(hours),
        window_days: givenNumber(window_days),
        retrain: retrain.value,
        gate: { ...kept, require: require.value, promote: promote.checked },
      };
      return { method: "PUT", path: `/models/${form.dataset.name}/monitor`, json };
    },
    done: (monitor) => openWithNotice(null, `The monitor of ${monitor.name} is set.`),
  },
  runMonitor: {
    request: (form) => ({ method: "POST", path: `/models/${form.dataset.name}/monitor/run` }),
  },
  remove: {
    request: (form) => ({ method: "DELETE", path: form.dataset.path }),
    async question(form) {
      if (!form.dataset.state || (await (await fetch(location.href)).text()).includes(`data-state="${form.dataset.state}"`)) return;
      throw new Error("Nothing was deleted, since this has changed after the page was opened. Load the page again to see what would go.");
    },
    done: (_, form) => openWithNotice(form.dataset.then, form.dataset.done),
  },
};

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function erasure(predictions, outcomes) {
  return predictions + outcomes > 0 && `This erases ${counted(predictions, "prediction")} and ${counted(outcomes, "outcome")} at once, and cannot be undone.`;
}

function upload(form, name) {
  return { method: "POST", path: withQuery("/datasets", { name, ...fileOptions(form) }), file: filled(form.elements.file).files[0] };
}

// The API takes a list as one line of CSV, so an item that holds a comma or a quote goes in quotes.
function fileOptions(form) {
  const quoted = (item) => (/[",]/.test(item) ? `"${item.replaceAll('"', '""')}"` : item);
  function option(field) {
    if (field.required) filled(field);
    if (field.tagName === "SELECT") return field.value;
    return field.tagName === "TEXTAREA" && field.value !== field.defaultValue ? lines(field).map(quoted).join(",") : asTyped(field);
  }
  return Object.fromEntries([...form.querySelectorAll(".file-options [name]")].map((field) => [field.name, option(field)]));
}

function changeOfRule(form, decision) {
  return { method: "POST", path: `/models/${form.dataset.model}/update`, json: { decision, promote: form.elements.promote?.checked } };
}

function timeWindow(form) {
  return { from: given(form.elements.from), before: given(form.elements.before) };
}

// Names and levels come as JSON, since HTML would change some of their characters.
function recipe(form) {
  const { target, algorithm, encoder, group_column, duplicates, time_column, weight_column, positive_class, calibration, more } = form.elements;
  const rest = jsonObject(more, "The rest of the recipe");
  const ticked = new FormData(form).getAll("exclude").map((name) => JSON.parse(name));
  return {
    dataset: form.dataset.dataset,
    target: JSON.parse(filled(target).value),
    algorithm: algorithm.value,
    encoder: (encoder && cell(encoder)) ?? undefined,
    group_column: cell(group_column) ?? undefined,
    duplicates: given(duplicates),
    time_column: cell(time_column) ?? undefined,
    weight_column: cell(weight_column) ?? undefined,
    positive_class: given(positive_class),
    calibration: given(calibration),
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
  if (checks.promote && !checks.min && !checks.against) throw new Error("A gate needs a check. Give a least value, or compare with the live version.");
  return Object.keys(checks).length ? checks : undefined;
}
