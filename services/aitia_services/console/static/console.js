// Links, forms and keys. Without this script they still work, by loading whole pages.

import { frameDrawings } from "./drawings.js";
import { keepLive } from "./live.js";
import { forgetModels } from "./models.js";
import { edited, go, root, stream } from "./views.js";

const TYPING_PAUSE = 180;

let typing;

function filter(form, record, button) {
  clearTimeout(typing);
  const fields = [...new FormData(form, button)].filter(([, value]) => value);
  const query = new URLSearchParams(fields).toString().replaceAll("%3D", "=");
  go(form.action + (query && `?${query}`), { record, typing: record === "replaceState", top: form.id === "to-graph" });
}

/** Says so beside the field, before a long upload that would be refused. */
function oversized(form) {
  let total = 0;
  for (const input of form.querySelectorAll("input[type=file]")) {
    for (const file of input.files) total += file.size;
    if (total > input.dataset.mostMb * 2 ** 20) {
      for (const error of form.querySelectorAll(".error")) error.textContent = "";
      document.getElementById(input.getAttribute("aria-describedby")).textContent = input.dataset.tooLarge;
      input.setAttribute("aria-invalid", "true");
      return true;
    }
  }
  return false;
}

function switchTheme() {
  const { theme } = root.dataset;
  const dark = theme === "system" ? matchMedia("(prefers-color-scheme: dark)").matches : theme === "dark";
  localStorage.setItem("aitia-theme", (root.dataset.theme = dark ? "light" : "dark"));
}

function moveAmongRows(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  rows[Math.max(rows.indexOf(document.activeElement) + step, 0)]?.focus();
}

document.addEventListener("click", (event) => {
  if (event.target.closest("#theme")) switchTheme();
  if (event.target.closest("#pulse")) root.toggleAttribute("data-paused");
  // The second half of a double click would answer the test or question that has just taken this place.
  if (event.detail > 1 && event.target.closest("button")?.form) event.preventDefault();
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.getAttribute("href"), { busy: link, top: link.dataset.swap === "top" });
});

document.addEventListener("input", ({ target }) => {
  if (!target.form) return;
  edited.add(target.form);
  if (target.form.id !== "filters") return;
  clearTimeout(typing);
  if (target.type === "search") typing = setTimeout(filter, TYPING_PAUSE, target.form, "replaceState");
  else filter(target.form, "pushState");
});

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if ("native" in form.dataset) return;
  event.preventDefault();
  if (form.method === "get") return filter(form, submitter?.name ? "pushState" : "replaceState", submitter);
  if (document.querySelector("button[aria-busy]") || oversized(form)) return;
  if (submitter?.dataset.confirm && !confirm(submitter.dataset.confirm)) return;
  if (form.id === "sign-out") await forgetModels().catch(() => {});
  if (form.id.startsWith("sign-")) return form.submit(); // a whole load leaves nothing of another user
  const fields = new FormData(form, submitter);
  const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
  go(form.action, { body, busy: submitter ?? root });
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target.closest("input, select, textarea")) {
    if (event.key === "Escape") event.target.blur();
    return;
  }
  if (event.key === "j" || event.key === "k") return moveAmongRows(event.key === "j" ? 1 : -1);
  const target = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (!target || event.repeat) return;
  event.preventDefault();
  target.focus();
  target.click();
});

addEventListener("popstate", () => {
  if (location.hash !== "#main") go(location.href, { record: null });
});

frameDrawings();
if (document.querySelector("[data-wanted]")) go(location.href, { record: null });
stream();
keepLive();
