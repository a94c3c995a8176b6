// A request is {method, path, json?, file?, type?, saveAs?, after?}. The same object is sent, and shown as a curl command.
// `type` is the file's media type, `saveAs` names a file for the reply, and `after` is an upload that makes its dataset.

// Linux takes no argument above 128 KiB, and a character may be four bytes.
const LONGEST_ARGUMENT = 30_000;

function quote(word) {
  return /^[\w@./:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

// Write JSON, and escape the characters that are invisible, or would reorder a line or steer a terminal.
function visibleJson(value) {
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const spaced = JSON.stringify(value, null, 1).replace(/(,?)\n */g, (_, comma) => comma && ", ");
  return spaced.replace(/(?! )[\p{C}\p{Z}]/gu, (sign) => sign.split("").map(escape).join(""));
}

function curl({ method, path, json, file, type, saveAs, after }) {
  const isImplied = method === (json || file ? "POST" : "GET");
  const lines = [`curl ${isImplied ? "" : `-X ${method} `}${quote(location.origin + path)}`];
  if ("keys" in document.documentElement.dataset) lines.push('-H "Authorization: Bearer $ODDSMITH_KEY"');
  if (type) lines.push(`-H ${quote(`Content-Type: ${type}`)}`);
  if (saveAs) lines.push(`-o ${quote(saveAs)}`);
  if (file) lines.push(`--data-binary ${quote(`@${file.name === "-" ? "./-" : file.name}`)}`);
  if (json) {
    const body = visibleJson(json);
    lines.push(body.length > LONGEST_ARGUMENT ? `-d @- <<'END'\n${body}\nEND` : `-d ${quote(body)}`);
  }
  return (after ? `${curl(after)}\n` : "") + lines.join(" \\\n  ");
}

function showCurl(box, request) {
  if (!box) return;
  box.hidden = !request;
  box.querySelector("pre").textContent = request ? curl(request) : "";
}

async function copyCurl(box) {
  const button = box.querySelector("button");
  const command = box.querySelector("pre");
  try {
    await navigator.clipboard.writeText(command.textContent);
    button.textContent = "Copied";
  } catch {
    // Only https and localhost have a clipboard.
    getSelection().selectAllChildren(command);
    button.textContent = "Selected";
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

// Send a request with XMLHttpRequest, since fetch cannot tell how much of a file has gone.
function send({ method, path, json, file, type, saveAs }, { signal, onSent } = {}) {
  return new Promise((resolve, reject) => {
    const fail = (message, status = 0) => reject(Object.assign(new Error(message), { status }));
    const call = new XMLHttpRequest();
    call.open(method, location.origin + path);
    call.responseType = saveAs ? "blob" : "json";
    call.setRequestHeader("Accept", "application/json");
    call.onload = async () => {
      if (call.status === 204) return resolve({});
      if (call.status < 300 && call.response) return resolve(call.response);
      const problem = saveAs ? await new Response(call.response).json().catch(() => null) : call.response;
      fail(problem?.detail ?? `The server answered with status ${call.status}.`, call.status);
    };
    call.onerror = () => fail("The server could not be reached. See that it runs, and try again.");
    call.onabort = () => resolve(null);
    if (onSent) call.upload.onprogress = (sent) => onSent(sent.loaded / (sent.total || 1));
    signal?.addEventListener("abort", () => call.abort());
    if (json || type) call.setRequestHeader("Content-Type", type ?? "application/json");
    call.send(json ? JSON.stringify(json) : file);
  });
}

for (const box of document.querySelectorAll(".curl")) {
  box.querySelector("button").addEventListener("click", () => copyCurl(box));
  if (box.dataset.get) showCurl(box, { method: "GET", path: box.dataset.get });
}
