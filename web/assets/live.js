// Keeps a page fresh. While its <main> has data-live, the page is fetched again and each
// data-region that changed is swapped in. Anything outside a region, such as a form, is left alone.

const SHORTEST_PAUSE_MS = 1000;
// A page that is slow to make is asked for less often.
const PAUSE_PER_FETCH_TIME = 10;

/**
 * @param {Element} region
 * @returns {boolean} Whether swapping it would take away text that the user has selected.
 */
function holdsSelection(region) {
  const selection = document.getSelection();
  return selection !== null && !selection.isCollapsed && region.contains(selection.anchorNode);
}

/**
 * Swaps a region, keeping the keyboard's focus on the same link.
 * @param {Element} region
 * @param {Element} fresh
 * @returns {void}
 */
function swap(region, fresh) {
  const focused = region.contains(document.activeElement) ? document.activeElement?.getAttribute("href") : null;
  region.replaceWith(fresh);
  if (focused) {
    [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus();
  }
}

/** @returns {Promise<boolean>} Whether the page may still change. */
async function refresh() {
  const response = await fetch(location.href, { headers: { Accept: "text/html" } });
  if (response.status === 401) {
    location.reload();
  }
  if (!response.ok) {
    throw new Error(response.statusText);
  }
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  let isBehind = false;
  for (const region of document.querySelectorAll("[data-region]")) {
    const fresh = page.getElementById(region.id);
    if (fresh && !fresh.isEqualNode(region)) {
      if (holdsSelection(region)) {
        isBehind = true;
      } else {
        swap(region, fresh);
      }
    }
  }
  return isBehind || page.querySelector("main[data-live]") !== null;
}

/** @returns {Promise<void>} */
async function keepFresh() {
  const started = performance.now();
  let isLive = true;
  let isStale = false;
  try {
    isLive = document.hidden || (await refresh());
  } catch {
    isStale = true;
  }
  document.getElementById("stale")?.toggleAttribute("hidden", !isStale);
  if (isLive) {
    setTimeout(keepFresh, Math.max(SHORTEST_PAUSE_MS, PAUSE_PER_FETCH_TIME * (performance.now() - started)));
  }
}

if (document.querySelector("main[data-live]")) {
  setTimeout(keepFresh, SHORTEST_PAUSE_MS);
}
