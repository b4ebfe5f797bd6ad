// Keeping a page current. Its <main> may name a revision to wait for news after (data-after), one incident
// that the news must be of (data-id), the seconds after which it is fetched again anyway (data-every),
// and the seconds that must pass before it looks for news (data-rest).

import { headers, refresh, root, showFailure, showLost } from "./views.js";

const BETWEEN_UPDATES = 250;
const BETWEEN_RETRIES = 1500;
const IDLE_SECONDS = 5;

const sleep = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
const page = () => document.querySelector("main").dataset;
const ask = (url) => fetch(url, { headers, signal: AbortSignal.timeout(15_000) });
// A hidden tab lets go of its connection, of which a browser allows only six to a server.
const resting = () => document.hidden || root.hasAttribute("data-paused");

/** Resolves when there is reason to fetch the page again. */
async function news() {
  let { after, id, every, rest } = page();
  if (after === undefined) return sleep(1000 * (every ?? IDLE_SECONDS));
  if (rest > 0) await sleep(1000 * rest);
  for (;;) {
    const response = await ask(`/changes?${new URLSearchParams(id ? { after, id } : { after })}`);
    if (response.redirected) return;
    const found = await response.json();
    if (found.broken) await sleep(BETWEEN_RETRIES);
    if (found.changed || every || resting()) return;
    after = found.after;
  }
}

export async function keepLive() {
  for (let lost = false; ; await sleep(lost ? BETWEEN_RETRIES : BETWEEN_UPDATES)) {
    try {
      if (resting()) continue;
      if (!root.hasAttribute("data-lost")) await news();
      if (resting()) continue;
      if (page().after !== undefined || page().every) await refresh();
      else if (!(await ask("/livez")).ok) throw new Error("no console behind the proxy");
      showLost("");
      lost = false;
    } catch (error) {
      showFailure(error);
      lost = true;
    }
  }
}
