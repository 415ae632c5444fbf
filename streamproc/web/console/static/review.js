// Submits verdicts from the trace page and the review queue, and handles the queue's keyboard shortcuts.

const MIN_SAVE_MS = 350; // the trace stays in view for this long, so that a double press cannot decide the next one

const queue = document.querySelector(".queue");
const articles = [...document.querySelectorAll(".queue article")];
const entries = [...document.querySelectorAll(".queue li button")];
const announcement = document.querySelector("#announcement");
const reviewerInput = document.querySelector("#reviewer");
const undoButton = document.querySelector("#undo");
let currentIndex = Number(queue?.dataset.firstIndex ?? 0);
let lastDecidedIndex = currentIndex - 1;
let keysDuringSave = null; // an array while a verdict is being saved

function showArticle(index) {
  currentIndex = index;
  queue.hidden = false;
  articles.forEach((article, otherIndex) => (article.hidden = otherIndex !== index));
  entries.forEach((entry, otherIndex) => (entry.ariaCurrent = otherIndex === index ? "true" : null));
  entries[index].scrollIntoView({ block: "nearest" });
  articles[index].focus({ preventScroll: true });
  scrollTo(0, 0);
}

function markDecided(form, status, label) {
  const count = document.querySelector("#waiting data");
  if (count && !("decided" in form.dataset)) count.textContent = (--count.value).toLocaleString("en");
  form.dataset.decided = status;
  const badge = entries[articles.indexOf(form.closest("article"))].querySelector(".badge");
  badge.className = `badge ${status}`;
  badge.textContent = label;
}

function goToNextUndecided(fields) {
  const undecided = [...articles.keys()].filter((index) => !articles[index].querySelector("form[data-decided]"));
  if (undecided.length) return showArticle(undecided.find((index) => index > currentIndex) ?? undecided[0]);
  const url = new URL(location.href);
  url.searchParams.set("previous_id", fields.trace_id);
  url.searchParams.set("previous_policy_id", fields.policy_id);
  loadPage(url);
}

function reopenLastVerdict() {
  if (lastDecidedIndex < 0) return;
  showArticle(lastDecidedIndex);
  announcement.textContent = "Pass or fail this trace to replace your verdict";
}

async function postVerdict(form, verdict) {
  const options = { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(verdict) };
  try {
    // An absolute URL: a relative one would inherit credentials from the page's URL, which fetch rejects.
    const response = await fetch(location.origin + form.getAttribute("action"), options);
    return { ...(await response.json()), code: response.status };
  } catch {
    return { code: 0, error: "The server did not respond. Sending the verdict again is safe." };
  }
}

async function submitVerdict(form, button) {
  const fields = JSON.parse(form.dataset.fields);
  const reviewer = reviewerInput ? reviewerInput.value.trim() || "Anonymous" : "";
  const buttons = form.querySelectorAll("button");
  buttons.forEach((element) => (element.disabled = true));
  announcement.textContent = "Saving…";
  keysDuringSave = [];
  const [{ code, error, revision }] = await Promise.all([
    postVerdict(form, { ...fields, ...Object.fromEntries(new FormData(form)), reviewer, status: button.value }),
    new Promise((resolve) => setTimeout(resolve, MIN_SAVE_MS)),
  ]);
  const keys = keysDuringSave;
  keysDuringSave = null;
  buttons.forEach((element) => (element.disabled = false));
  form.querySelector("output").textContent = error ?? "";
  if (error) {
    // The trace stays in view, so that a key meant for it cannot decide the next one.
    const isRejected = code >= 400 && code < 500;
    announcement.textContent = `${isRejected ? "No verdict was saved" : "The verdict is unconfirmed"} for ${fields.trace_id}`;
    if (code === 409 && queue && !("decided" in form.dataset)) markDecided(form, "UNJUDGED", "Taken");
    return;
  }
  const delay = code === 202 ? ". The verdict is stored, and the rates will follow once Kafka is back." : "";
  announcement.textContent = `${button.dataset.statusLabel} ${fields.trace_id}${delay}`;
  if (!queue) return loadPage(location.href);
  form.dataset.fields = JSON.stringify({ ...fields, revision });
  markDecided(form, button.value, button.dataset.statusLabel);
  lastDecidedIndex = articles.indexOf(form.closest("article"));
  undoButton.disabled = false;
  if (lastDecidedIndex !== currentIndex) return;
  // K or U during the save refers to this trace, and so does a verdict key after it.
  const backIndex = keys.findIndex((key) => "ku".includes(key));
  if (backIndex < 0) return goToNextUndecided(fields);
  SHORTCUTS[keys.slice(backIndex).find((key) => "pf".includes(key))]?.(articles[currentIndex]);
}

function loadPage(url) {
  keysDuringSave = [];
  sessionStorage.announcement = announcement.textContent;
  if (String(url) === location.href) location.reload();
  else location.replace(url);
}

const SHORTCUTS = {
  j: () => (currentIndex + 1 < articles.length ? showArticle(currentIndex + 1) : document.querySelector("a[rel=next]")?.click()),
  k: () => showArticle(Math.max(currentIndex - 1, 0)),
  u: reopenLastVerdict,
  p: (article) => article?.querySelector("button.PASS")?.click(),
  f: (article) => article?.querySelector("button.FAIL")?.click(),
  n: (article) => article?.querySelector(".verdict input")?.focus(),
  r: (article) => article?.querySelector(".reasoning summary")?.click(),
};

async function requestJudgement(form) {
  const { error } = await postVerdict(form, JSON.parse(form.dataset.fields));
  form.querySelector("output").textContent = error ?? "Sent to the judge. Reload the page to see its result.";
}

document.addEventListener("submit", (event) => {
  if (event.target.matches(".on-demand")) {
    event.preventDefault();
    requestJudgement(event.target);
  }
  if (!event.target.matches(".verdict")) return;
  event.preventDefault();
  if (!keysDuringSave) submitVerdict(event.target, event.submitter);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key.toLowerCase();
  if (event.target.matches(".verdict input, #reviewer") && ["enter", "escape"].includes(key)) {
    event.preventDefault(); // Enter would press the first button, and pass the trace
    event.target.blur();
  } else if (queue && Object.hasOwn(SHORTCUTS, key) && !event.target.matches("input, select")) {
    event.preventDefault();
    if (event.repeat && !"jk".includes(key)) return;
    if (keysDuringSave) keysDuringSave.push(key);
    else SHORTCUTS[key](articles[currentIndex]);
  }
});

entries.forEach((entry, index) => entry.addEventListener("click", () => showArticle(index)));
if (undoButton) {
  undoButton.disabled = lastDecidedIndex < 0;
  undoButton.addEventListener("click", reopenLastVerdict);
}
if (reviewerInput) {
  reviewerInput.value = sessionStorage.reviewer ?? "";
  reviewerInput.addEventListener("input", () => (sessionStorage.reviewer = reviewerInput.value));
}
announcement.textContent = sessionStorage.announcement ?? "";
sessionStorage.removeItem("announcement");
