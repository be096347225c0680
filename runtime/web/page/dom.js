// Small helpers for the document. Text from other people is only ever set as text.

/** @template {Element} T @param {string} id @param {new () => T} kind */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`The page lacks ${id}.`);
  return found;
}

/** @param {string} id */
export const element = (id) => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {Record<string, string | boolean>} properties @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  made.append(...children);
  return made;
}

/** A screen reader repeats a live region whenever it is written to. @param {string} id @param {string} text */
export function write(id, text) {
  if (element(id).textContent !== text) element(id).textContent = text;
}

/** @param {string} selector */
export const all = (selector) => /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** Show one of the page's three screens. @param {"lobby" | "call" | "ended"} id */
export function showScreen(id) {
  if (!element(id).hidden) return;
  for (const screen of all("main")) screen.hidden = screen.id !== id;
  element(id).focus();
}

/** @param {string} text */
export function notify(text) {
  const notice = make("p", {}, text);
  element("notices").append(notice);
  setTimeout(() => notice.remove(), 6000);
  for (const earlier of all("#notices p").slice(0, -3)) earlier.remove();
}

/** Storage that the user has blocked keeps nothing. @param {"localStorage" | "sessionStorage"} where */
export function storage(where) {
  try {
    return /** @type {Record<string, string | undefined>} */ (window[where]);
  } catch {
    return {};
  }
}
