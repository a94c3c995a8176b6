// This script lets the user choose or drop a file, and suggests a name for it.
// A name and options belong to one file, so they are cleared when another takes its place.

// Return a file's size and the Adler-32 of its first MiB, as `datasets/service.py` works them out.
async function checksum(file) {
  let [low, high] = [1, 0];
  for (const byte of new Uint8Array(await file.slice(0, 2 ** 20).arrayBuffer())) {
    low = (low + byte) % 65521;
    high = (high + low) % 65521;
  }
  return `${file.size}:${high * 65536 + low}`;
}

// Fill in the form's name from a file's or a dataset's, unless the user has typed one.
async function suggestName(form, source) {
  const field = form.elements.name;
  const { name } = await send({ method: "GET", path: withQuery("/ui/name", { file: source }) });
  if (field.value && field.value !== field.dataset.suggested) return;
  field.value = field.dataset.suggested = name + field.dataset.suffix;
}

// Do some work that fills in a form's fields, before its button acts and after any earlier work.
function prepare(form, work) {
  const filledIn = () => form.elements.name.dispatchEvent(new Event("input", { bubbles: true }));
  const failed = (error) => Object.assign(form.querySelector(".action > [role=alert]"), { hidden: false, textContent: error.message });
  PREPARING.set(form, Promise.resolve(PREPARING.get(form)).then(work).then(filledIn, failed));
}

function wireNameInUse(note) {
  const field = note.closest("form").elements.name;
  async function check() {
    const name = field.value.trim();
    const found = name && (await send({ method: "GET", path: withQuery("/datasets", { name, limit: 0 }) }).catch(() => null));
    if (name === field.value.trim()) note.hidden = !found?.total;
  }
  field.addEventListener("input", check);
  check();
}

function wireScoring(form) {
  const { file, rows } = form.elements;
  file.addEventListener("input", () => {
    if (!file.value) return;
    rows.value = "";
    prepare(form, () => suggestName(form, file.files[0].name));
  });
  rows.addEventListener("input", () => {
    file.value = "";
    if (rows.value) prepare(form, () => suggestName(form, `${rows.value.replace(/-unscored(@\d+)?$/, "")}.csv`));
  });
}

function wireDrop(form) {
  const { file } = form.elements;
  const fields = [...form.querySelectorAll("#chosen [name]")];
  const [zone, refusal, again, another] = [".drop", "#too-many", "#again", "#another"].map((part) => form.querySelector(part));
  const invitation = zone.querySelector("strong").textContent;
  const earlier = fields.map((field) => ({ defaultValue: field.defaultValue, value: field.value, required: field.required, cell: field.dataset.cell }));
  let lastName, wasSame;

  function fill(states) {
    fields.forEach((field, place) => {
      const { cell, ...state } = states?.[place] ?? { defaultValue: "", value: "", required: false, cell: '""' };
      Object.assign(field, state).dataset.cell = cell ?? '""';
    });
    form.querySelector(".action > [role=alert]").hidden = true;
  }

  async function take(chosen) {
    const isSame = again !== null && (await checksum(chosen)) === again.dataset.checksum;
    // A file that is chosen again has probably been corrected, after an error.
    if (chosen.name === lastName && isSame === wasSame) return;
    wasSame = isSame;
    if (again) [again.hidden, another.hidden] = [true, isSame];
    if (lastName !== undefined || !isSame) fill(isSame ? earlier : null);
    lastName = chosen.name;
    if (!isSame) await suggestName(form, chosen.name);
  }

  another?.querySelector("button").addEventListener("click", () => {
    another.hidden = true;
    prepare(form, () => fill(earlier));
  });
  file.addEventListener("input", () => {
    const [chosen] = file.files;
    refusal.hidden = true;
    zone.querySelector("strong").replaceChildren(chosen ? isolated(chosen.name) : invitation);
    form.querySelector("#chosen").hidden = !chosen;
    if (!chosen) return;
    prepare(form, () => take(chosen));
    form.querySelector(".action button").focus();
  });
  // Accept a drop anywhere on the page. Otherwise the browser would open a file that misses the box.
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      zone.classList.toggle("over", type === "dragover");
      if (type !== "drop") return;
      const { files } = event.dataTransfer;
      if (files.length === 1) file.files = files;
      else file.value = "";
      file.dispatchEvent(new Event("input", { bubbles: true }));
      refusal.hidden = files.length === 1;
      refusal.textContent = `${files.length} files were dropped, and none was taken. Drop one at a time.`;
    });
  }
}

for (const form of document.querySelectorAll("form:has([data-action=importModel])")) {
  form.elements.file.addEventListener("input", ({ target }) => target.value && prepare(form, () => suggestName(form, target.files[0].name)));
}
// Several warnings may have one fix, and so their boxes are ticked together.
document.addEventListener("input", ({ target }) => {
  if (target.name !== "fix") return;
  for (const box of document.querySelectorAll("[name=fix]")) if (box.dataset.change === target.dataset.change) box.checked = target.checked;
});
document.querySelectorAll("#upload").forEach(wireDrop);
document.querySelectorAll(".name-in-use").forEach(wireNameInUse);
document.querySelectorAll("form:has([data-action=score])").forEach(wireScoring);
