// Loaded by every page: theme toggle, auto-submitting filters and chart tooltips.

const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme; // before the first paint

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#theme")) return;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  root.dataset.theme = (root.dataset.theme ?? system) === "dark" ? "light" : "dark";
  if (root.dataset.theme === system) localStorage.removeItem("theme");
  else localStorage.theme = root.dataset.theme;
});

// A key changes a closed menu at once, so such a change waits for Enter or the Apply button.
let isKeyDown = false;
for (const type of ["keyup", "pointerdown"]) document.addEventListener(type, () => (isKeyDown = false));
document.addEventListener("keydown", (event) => {
  isKeyDown = !event.altKey && !["Enter", " "].includes(event.key);
  const form = event.target.closest("form.filters");
  if (event.key === "Enter" && form?.querySelector(".apply:not([hidden])")) {
    event.preventDefault();
    form.requestSubmit();
  }
});

document.addEventListener("input", ({ target }) => {
  const form = target.closest("form.filters");
  if (!form) return;
  if (target.matches("select") && !isKeyDown) form.requestSubmit();
  else form.querySelector(".apply").hidden = false;
});

// After Back, the browser restores the edited values, which do not describe this page's data.
addEventListener("pageshow", ({ persisted }) => persisted && document.querySelector("form.filters")?.reset());

function showTooltip({ target, clientX, clientY }) {
  const tip = document.querySelector(".tip");
  if (!tip) return;
  tip.hidden = !target.dataset?.tip;
  if (tip.hidden) return;
  tip.textContent = target.dataset.tip;
  const fitsRight = clientX + tip.offsetWidth + 32 < innerWidth;
  tip.style.left = `${fitsRight ? clientX + 16 : Math.max(clientX - tip.offsetWidth - 16, 8)}px`;
  tip.style.top = `${Math.min(clientY + 12, innerHeight - tip.offsetHeight - 8)}px`;
}

for (const type of ["pointermove", "pointerdown"]) document.addEventListener(type, showTooltip);
