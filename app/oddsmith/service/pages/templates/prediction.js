// This script shows one prediction and its explanation.

const MOST_CLASSES = 8;
const MOST_WARNINGS = 5;

function element(tag, text) {
  return Object.assign(document.createElement(tag), { textContent: text });
}

// Wrap a user's text in <bdi>, so that right-to-left text cannot reorder its neighbours.
function isolated(value) {
  const letters = [...String(value).replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd")];
  return element("bdi", letters.length > 200 ? `${letters.slice(0, 99).join("")}…${letters.slice(-99).join("")}` : letters.join(""));
}

function percent(share) {
  if (share > 0.999) return "> 99.9%";
  return share < 0.001 ? "< 0.1%" : `${(100 * share).toFixed(1)}%`;
}

function signed(logOdds) {
  if (logOdds === null) return "infinite";
  const size = Math.abs(logOdds);
  return (logOdds < 0 ? "−" : "+") + (size < 1e4 ? size.toFixed(2) : size.toPrecision(3));
}

// Fill a table with a row for each {name, figure, from, to}. `name` is a list of nodes, and the bar spans `from` to `to`, as shares of its width.
function fillBars(table, lines) {
  const template = document.querySelector("#prediction template");
  const rows = lines.map(({ name, figure, from = 0, to = from }) => {
    const row = template.content.firstElementChild.cloneNode(true);
    const bar = row.querySelector("rect");
    row.cells[0].append(...name);
    row.cells[2].textContent = figure;
    bar.setAttribute("x", `${100 * Math.min(from, to)}%`);
    bar.setAttribute("width", `${100 * Math.abs(to - from)}%`);
    bar.classList.toggle("against", to < from);
    return row;
  });
  table.replaceChildren(...rows);
}

function namedCell(column, value = null) {
  return [isolated(column), ": ", value === null ? element("i", "missing") : isolated(value)];
}

function reasons({ contributions, baseline, rest, log_odds, calibrated_log_odds }) {
  const parts = contributions.filter((each) => each.log_odds !== 0).map((each) => [
    each.vector
      ? [isolated(each.feature), ": ", element("i", "its vector")]
      : [...namedCell(each.feature, each.value), ...("with" in each ? [" × ", ...namedCell(each.with, each.with_value)] : [])],
    each.log_odds,
  ]);
  if (rest !== 0) parts.push([[element("i", "All the rest")], rest]);
  parts.push([[element("i", "Baseline")], baseline]);
  const largest = Math.max(...parts.map(([, size]) => Math.abs(size))) || 1;
  const lines = parts.map(([name, size]) => ({ name, figure: signed(size), from: 0.5, to: 0.5 + size / largest / 2 }));
  const totals = [["Total", log_odds], ["After calibration", calibrated_log_odds]].filter(([, size]) => size !== undefined);
  return [...lines, ...totals.map(([name, size]) => ({ name: [element("strong", name)], figure: signed(size) }))];
}

function showStaleness(isStale) {
  document.querySelector("#prediction").classList.toggle("stale", isStale);
  document.querySelector("#stale").hidden = !isStale;
}

function whyHandedOff(action, posteriors, losses, confidence) {
  const [likeliest, probability] = Object.entries(posteriors).reduce((best, each) => (each[1] > best[1] ? each : best));
  if (confidence) return ["The likeliest class, ", isolated(likeliest), `, has ${percent(probability)}, and the rule answers only from ${confidence}.`];
  const cheapest = Object.keys(posteriors).reduce((best, each) => (losses[each] < losses[best] ? each : best));
  return [`Handing it off has an expected cost of ${losses[action].toPrecision(3)}. The best answer, `, isolated(cheapest), `, would cost ${losses[cheapest].toPrecision(3)}.`];
}

function showPrediction(reply) {
  const [{ label, posteriors, expected_loss = {}, explanation, warnings = [] }] = reply.predictions;
  const box = document.querySelector("#prediction");
  const ranked = (figures, order) => Object.entries(figures).sort(([, a], [, b]) => order * (a - b)).slice(0, MOST_CLASSES);

  const messages = [...reply.warnings, ...warnings].map((warning) => inConsoleWords(warning.message, box));
  const unshown = messages.splice(MOST_WARNINGS).length;
  if (unshown) messages.push(`And ${unshown} more.`);
  box.querySelector(".warnings").replaceChildren(...messages.map((message) => element("li", message)));

  const likeliest = ranked(posteriors, -1).map(([name, p]) => ({ name: [isolated(name)], figure: percent(p), to: p }));
  fillBars(box.querySelector("#posteriors"), likeliest);
  const cheapest = ranked(expected_loss, 1).map(([name, loss]) => ({ name: [isolated(name)], figure: loss.toPrecision(3) }));
  fillBars(box.querySelector("#losses"), cheapest);
  box.querySelector("#losses").previousElementSibling.hidden = !cheapest.length;
  fillBars(box.querySelector("#reasons"), reasons(explanation));
  box.querySelector("#reasons + .note").replaceChildren(
    "Log-odds before calibration. Plus speaks for ", isolated(explanation.for),
    ", and minus for ", isolated(explanation.against), ".",
  );
  box.hidden = false;
  const isHandedOff = !Object.hasOwn(posteriors, label);
  box.querySelector("#predicted").hidden = box.querySelector("#rule").hidden = isHandedOff;
  box.querySelector("#handed-off").hidden = box.querySelector("#why-handed-off").hidden = !isHandedOff;
  if (isHandedOff) box.querySelector("#why-handed-off").replaceChildren(...whyHandedOff(label, posteriors, expected_loss, box.dataset.confidence));
  box.querySelector(".verdict").replaceChildren(isolated(label));
  box.scrollIntoView({ block: "nearest" });
}
