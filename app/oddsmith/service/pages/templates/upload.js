// This script lets the user choose or drop a file. Options belong to one file, so they are cleared when another takes its place.

function wireDrop(form) {
  const { file, name } = form.elements;
  const zone = form.querySelector(".drop");
  const refusal = form.querySelector("#too-many");
  const invitation = zone.querySelector("strong").textContent;
  let suggested = "";
  let lastName = file.files[0]?.name;

  function forgetOptions() {
    for (const field of form.querySelectorAll("#chosen [name]")) {
      if (field.dataset.cell) [field.defaultValue, field.dataset.cell] = ["", '""'];
      field.value = "";
    }
    suggested = "";
    form.querySelector("#again")?.remove();
    form.querySelector(".action > .error").hidden = true;
  }

  file.addEventListener("input", () => {
    const [chosen] = file.files;
    refusal.hidden = true;
    zone.querySelector("strong").replaceChildren(chosen ? isolated(chosen.name) : invitation);
    form.querySelector("#chosen").hidden = !chosen;
    if (!chosen) return;
    if (lastName !== undefined && chosen.name !== lastName) forgetOptions();
    lastName = chosen.name;
    if (name.value === suggested) name.value = suggested = nameFor(chosen.name);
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

function nameFor(fileName) {
  const stem = fileName.replace(/(\.\w+)?(\.gz)?$/i, "").normalize("NFKD").replace(/\p{M}/gu, "");
  const name = stem.replace(/[^\w.-]+/g, "-").replace(/^[._-]+|-+$/g, "").slice(0, 60);
  return /^(import$|(ds|mod|ev|job)_)/.test(name) ? `data-${name}` : name;
}

document.querySelectorAll("#upload").forEach(wireDrop);
