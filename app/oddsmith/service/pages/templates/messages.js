// The server's messages are written for programmers. This script puts their fields and routes in the console's words.

// Each pattern is some advice to call the API, and has what a person does here in its place.
const ROUTES = [
  [/, and send it with curl --data-binary/, ""],
  [/Send it with curl --data-binary/, "Save it again"],
  [/ Send it as the body: curl .*/, ""],
  [/ GET \/[\w-]+ lists them\./, ""],
  [/PUT \/models\/\S+\/live with \{.*?\}/, "open it and make it live"],
  [/promote (this version|it) with PUT \/models\/\S+\/live|send "promote": true/, "make it live all the same"],
  [/with PUT \/models\/\S+\/(recording|monitor)/, "under “Keep it fresh”"],
  [/to POST \/models\/\S+\/outcomes/, "from your program, or under “Send outcomes”"],
  [/POST \/models\/\S+\/traffic shows/, "a dataset of the traffic shows"],
  [/POST \/models\/\S+\/retrain with \{.*\}/, "press “Retrain”"],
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
  keep_days: "Days to keep",
  window_days: "Days of traffic to check",
};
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

function inConsoleWords(message, scope) {
  const labels = labelsIn(scope);
  const typedAsJson = scope.querySelector("[data-holds]")?.dataset.holds.split(" ") ?? [];
  const label = (names) => names.filter((name) => labels.has(name)).map((name) => `“${labels.get(name)}”`).pop();
  let toldWhere = false;

  function reword(whole, path, option, value, before = "", quoted) {
    if (path) return label(path.split(".")) ?? whole;
    if (option) return labels.has(option) ? `${label([option])} set to ${value.replace(/^[.,]$/, "“$&”")}` : whole;
    // A column or a class is quoted as a field is, and must stay as it is.
    if (before || OWN_WORDS.includes(quoted)) return whole;
    if (labels.has(quoted)) return label([quoted]);
    if (toldWhere || !typedAsJson.includes(quoted)) return whole;
    toldWhere = true;
    return `${whole} (under “More of the recipe”)`;
  }

  const plain = ROUTES.reduce((text, [route, words]) => text.replace(route, words), message);
  // The last branch takes every quoted text whole, so that nothing within a user's text is reworded.
  const named = /(?:Field "|Query option "|The option `|`)([\w.]+)["`]|\b([a-z_]+)=([.,](?= |$)|(?=\S))|(\b(?:[Cc]olumns?|class(?:es)?|label|dataset|model|[Tt]arget|is|are|has|have|names|of|id|as) |(?<="), )?"((?:[^"\\]|\\.)*)"(?!:)|"(?:[^"\\]|\\.)*"/g;
  return plain.replace(named, reword);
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
