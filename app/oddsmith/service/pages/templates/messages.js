// The server's messages are written for programmers. This script puts their fields and routes in the console's words.

// Each pattern is some advice to call the API, and has what a person does here in its place.
const ROUTES = [
  [/, and send it with curl --data-binary/, ""],
  [/Send it with curl --data-binary/, "Save it again"],
  [/ Send it as the body: curl .*/, ""],
  [/ With curl, .*/, ""],
  [/Send it unpacked, or with a Content-Encoding/, "Choose a plain CSV file"],
  [/Send a number, or null if/, "Write a number, or leave the cell empty if"],
  [/^The (body|query): (.)/, (_, __, first) => first.toUpperCase()],
  [/Check "from" and "before" too/, "Check any dates that you gave too"],
  [/ GET \/[\w-]+ lists them\./, ""],
  [/PUT \/models\/\S+\/live with \{.*?\}/, "open it and make it live"],
  [/promote (this version|it) with PUT \/models\/\S+\/live|send "promote": true/, "make it live all the same"],
  [/with PUT \/models\/\S+\/(recording|monitor)/, "under “Keep it fresh”"],
  [/to POST \/models\/\S+\/outcomes/, "from your program, or under “Send outcomes”"],
  [/POST \/models\/\S+\/retrain with \{.*\}/, "press “Retrain”, with “Serve the new version” set to “Not yet”"],
  [/POST \/drift-checks with \{.*?\}/, "press “Check for drift”"],
  [/train with POST \/models/, "train a model on its dataset’s page"],
  [/GET \/jobs\/\w+ says/, "Its job’s page says"],
  [/give "decision" and "positive_class" anew, or as null/, "train under another name, or first change that version’s decision rule"],
  [/give "decision" anew, or as null/, "first change this version’s decision rule"],
  [/give a "decision" anew/, "set its decision rule anew"],
  [/, as "add" and "key" of a retraining do/, ", by appending them with a key"],
  [/Give it one with an update, and promote that/, "Set one, and make that version live"],
];
// A message may name these fields though their forms are on other pages.
const FIELDS_ELSEWHERE = {
  exclude: "Leave out",
  decision: "Decision rule",
  positive_class: "Positive class",
  group_column: "Rows to keep together in a split",
  duplicates: "Exact copies of a row",
  time_column: "Column that orders the rows in time",
  weight_column: "Column of weights",
  calibration: "Calibration",
  loss: "Costs of mistakes",
  types: "Types",
  date_order: "Date order",
  not_missing: "Not missing",
  missing_in: "Missing in one column",
  keep_days: "Days to keep",
  window_days: "Days of traffic to check",
};
const TYPED_AS_JSON = "features families number_family resampling smooth interactions monotone ordered priors alpha l1 l2 penalty tokens half_life".split(" ");
const OWN_WORDS = JSON.parse(document.body.dataset.ownWords);

// Map each API field that these forms have to its label.
function labelsIn(scope) {
  const labels = new Map(Object.entries(FIELDS_ELSEWHERE));
  for (const field of scope.querySelectorAll("label:not(.check) > [name]")) {
    const label = field.parentElement.firstChild.textContent.trim();
    for (const name of (field.dataset.field ?? field.name).split(" ")) labels.set(name, label);
  }
  return labels;
}

// A message is a run of these pieces and of plain words. A quoted text is taken whole, so that nothing within it is reworded.
const PIECES = new RegExp(
  [
    /(?:Field "|Query option "|The option `|`)(?<path>[\w.[\]]+)["`]/,
    /\b(?<option>[a-z_]+)=(?<value>(?<=decimal=)[.,]|(?=[^\s.])|(?=\.))/,
    /(?<list>"(?:[^"\\]|\\.)*"(?:, "(?:[^"\\]|\\.)*")+(?! and "| or "))/,
    /(?<noun>\b(?:[Cc]olumns?|class(?:es)?|label|dataset|model|[Tt]arget|key|is|are|has|have|names|of|id|as) )?"(?<quoted>(?:[^"\\]|\\.)*)"/,
    /\b(?<bare>[a-z]+_[a-z_]+)\b/,
  ].map((piece) => piece.source).join("|"),
  "g",
);

function inConsoleWords(message, scope) {
  const labels = labelsIn(scope);
  const label = (...names) => names.filter((name) => labels.has(name)).map((name) => `“${labels.get(name)}”`).pop();
  let toldWhere = false;

  function reword(whole, ...rest) {
    const { path, option, value, list, noun, quoted, bare } = rest.pop();
    const [place, text] = rest.slice(-2);
    if (path) return label(...path.split(/[.[]/)) ?? whole;
    if (option && !labels.has(option)) return whole;
    if (option) return `${label(option)}${value ? ` set to “${value}”` : text[place + whole.length] === "." ? "" : " set to "}`;
    // A user's column or class is quoted as a field is, and must stay as it is.
    if (list || noun || OWN_WORDS.includes(quoted ?? bare)) return whole;
    if (labels.has(quoted ?? bare)) return label(quoted ?? bare);
    if (toldWhere || !TYPED_AS_JSON.includes(quoted)) return whole;
    toldWhere = true;
    return `${whole} (under “More of the recipe” in the training form)`;
  }

  return ROUTES.reduce((text, [route, words]) => text.replace(route, words), message).replace(PIECES, reword);
}

for (const message of document.querySelectorAll("[data-message]")) {
  message.textContent = inConsoleWords(message.textContent, message.closest("form") ?? document.createElement("form"));
}

// Open a page, and show a notice and the server's warnings at its top.
function openWithNotice(path, notice, warnings = []) {
  sessionStorage.setItem("notice", JSON.stringify({ notice, warnings: warnings.map((each) => each.message) }));
  if (path) location.assign(path);
  else location.reload();
}

function showNotice() {
  const { notice, warnings } = JSON.parse(sessionStorage.getItem("notice")) ?? {};
  if (!notice) return;
  sessionStorage.removeItem("notice");
  const box = document.querySelector("#notice");
  const shown = [...document.querySelectorAll(".warnings [data-message]")].map((each) => each.textContent);
  const messages = warnings.map((each) => inConsoleWords(each, box)).filter((each) => !shown.includes(each));
  box.querySelector("p").textContent = notice;
  box.querySelector("ul").replaceChildren(...messages.map((each) => element("li", each)));
  box.hidden = false;
  history.scrollRestoration = "manual";
  box.focus();
  addEventListener("pagehide", () => (history.scrollRestoration = "auto"));
}

showNotice();
