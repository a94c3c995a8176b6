// This script follows jobs. A .job element holds a progress bar, a status, a Cancel button and perhaps that button's curl command.

const LONGEST_PAUSE_MS = 1500;

function showProgress(box, words, share) {
  const bar = box.querySelector("progress");
  const status = box.querySelector("[role=status]");
  if (share) bar.value = share;
  else bar.removeAttribute("value");
  // A screen reader speaks each change, so only the bar shows the progress.
  if (status.textContent !== words) status.textContent = words;
}

// Poll a job and return it once it has ended. Polling goes on through a restart of the server, as the job does.
async function follow(box, id, isCancelled = false) {
  const cancel = { method: "POST", path: `/jobs/${id}/cancel` };
  let wake;
  box.querySelector(".progress button").onclick = () => {
    isCancelled = true;
    wake?.();
  };
  showCurl(box.querySelector(".curl"), cancel);
  for (let pause = 50; ; pause = Math.min(1.25 * pause, LONGEST_PAUSE_MS)) {
    try {
      const job = await send(isCancelled ? cancel : { method: "GET", path: `/jobs/${id}` });
      if (job.ended_at) return job;
      showProgress(box, job.status === "queued" ? "Waiting for a worker" : "Running", job.progress);
    } catch (error) {
      if (error.status >= 400 && error.status < 500) throw error;
      showProgress(box, "No answer from the server. Still trying");
    }
    await new Promise((resolve) => setTimeout((wake = resolve), pause));
  }
}

// Send a request that starts a job, wait for the job, and return the path of what it made.
async function runJob(box, request) {
  const sending = new AbortController();
  let isCancelled = false;
  let sent = request.file ? 0 : 1;
  box.querySelector(".progress button").onclick = () => {
    isCancelled = true;
    // Once the whole request is sent a job may exist, and cancelling that needs its id.
    if (sent < 1) sending.abort();
  };
  showCurl(box.querySelector(".curl"), null);
  showProgress(box, "Sending");
  box.hidden = false;
  try {
    const path = `${request.path}${request.path.includes("?") ? "&" : "?"}wait=0`;
    const onSent = (share) => showProgress(box, "Sending", (sent = share));
    const accepted = await send({ ...request, path }, { signal: sending.signal, onSent });
    const job = accepted && (await follow(box, accepted.id, isCancelled));
    if (job?.result) return job.result;
    throw new Error(job?.error?.detail ?? "Cancelled. Nothing was kept.");
  } finally {
    box.hidden = true;
  }
}

// Run a request's job, after the upload that makes its dataset if it has one.
async function runJobs(box, { after, ...request }) {
  if (after) {
    // The upload's bare name may soon mean someone else's version.
    const { id, name, version } = await send({ method: "GET", path: await runJob(box, after) });
    request.json = { ...request.json, dataset: name ? `${name}@${version}` : id };
  }
  return runJob(box, request);
}

async function watch(box) {
  const job = await follow(box, box.dataset.job).catch((error) => ({ error: { detail: error.message } }));
  if (!box.classList.contains("listed")) return location.reload();
  // Reloading a list would throw away what is being typed or uploaded beside it.
  const outcome = document.createElement(job.result ? "a" : "span");
  if (job.result) outcome.href = `/ui${job.result}`;
  outcome.textContent = job.result ? "Done: open it" : inConsoleWords(job.error?.detail ?? "Cancelled", box);
  box.querySelector(".progress").replaceChildren(outcome);
  showCurl(box.querySelector(".curl"), null);
}

document.querySelectorAll("[data-job]").forEach(watch);
