// The keyboard's shortcuts, which the menu lists.

/** Whether the last key was "g", so that this one names a section. */
let isGoing = false;

/**
 * Moves the focus among the page's items.
 * @param {number} step
 * @returns {void}
 */
function move(step) {
  const items = [...document.querySelectorAll("main a:is(.name, .slot, .finding)")];
  const next = items[Math.max(0, items.findIndex((item) => item === document.activeElement) + step)];
  if (next instanceof HTMLElement) {
    next.focus();
  }
}

/** @type {Record<string, () => void>} */
const SHORTCUTS = {
  "/": () => document.getElementById("search")?.focus(),
  "?": () => document.getElementById("menu")?.togglePopover(),
  j: () => move(1),
  k: () => move(-1),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) {
    return;
  }
  const section = isGoing && document.querySelector(`a[data-key="${CSS.escape(event.key)}"]`);
  isGoing = event.key === "g";
  if (section instanceof HTMLElement) {
    section.click();
  } else if (Object.hasOwn(SHORTCUTS, event.key)) {
    event.preventDefault();
    SHORTCUTS[event.key]?.();
  }
});
