// The screen of the call: who is there, the chat, and the pen.

import { all, element, find, make, notify, write } from "./dom.js";
import { fields } from "./link.js";

const KEPT_CHATS = 500;
/** @type {Record<string, [number, number] | undefined>} */
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ARROW_PX = 12;

export class Room {
  canvas = find("picture", HTMLCanvasElement);
  #sinceMs = 0; // messages that come at once are the history, and are not announced
  #link;

  /** @param {import("./link.js").Link} link */
  constructor(link) {
    this.#link = link;
    for (const button of all("[aria-controls]"))
      button.onclick = () => this.open(button, button.ariaExpanded !== "true");
    for (const button of all("[data-close]"))
      button.onclick = () => this.open(element(`${button.dataset.close}-button`), false);
    for (const button of all("[data-act]")) button.onclick = () => link.order("Act", { name: button.dataset.act });
    for (const button of all("[data-react]"))
      button.onclick = () => link.order("React", { reaction: button.dataset.react });
    for (const button of all("[data-tool]")) button.onclick = () => this.#pick(button);
    element("more").addEventListener("click", () => this.open(element("more-button"), false));
    addEventListener("keydown", ({ key }) => key === "Escape" && this.#close("[aria-expanded=true]"));
    element("say").onsubmit = (event) => {
      event.preventDefault();
      const input = find("message", HTMLInputElement);
      if (!link.open) return notify("The host is out of reach, so that was not sent.");
      link.order("Say", { text: input.value.toWellFormed() });
      input.value = "";
    };
    this.#listenToPen();
  }

  /** The width over the height of the space for the picture. */
  get aspect() {
    return this.canvas.clientWidth / this.canvas.clientHeight || innerWidth / innerHeight || 1;
  }

  /** A new connection brings the chat again, and perhaps a new pen. */
  restart() {
    element("messages").replaceChildren();
    this.#sinceMs = 0;
    this.#pick(all("[data-tool][aria-pressed=true]")[0]);
  }

  /** Open or close the pane or the toolbar of a button. @param {HTMLElement} button @param {boolean} open */
  open(button, open) {
    const pane = element(button.getAttribute("aria-controls") ?? "");
    if (open && pane.id !== "tools") this.#close("[aria-expanded=true]:not(#tools-button)");
    const hadFocus = pane.contains(document.activeElement);
    button.ariaExpanded = String(open);
    pane.hidden = !open;
    if (open) /** @type {HTMLElement} */ (pane.querySelector("input") ?? pane.querySelector("button")).focus();
    else if (hadFocus) button.focus();
    if (pane.id === "chat") write("unread", "");
    if (pane.id === "chat") element("messages").scrollTop = element("messages").scrollHeight;
    if (pane.id === "tools") this.canvas.tabIndex = open ? 0 : -1;
  }

  /** @param {import("./link.js").State} state */
  show({ people, switches, note, shared }) {
    this.#sinceMs ||= performance.now();
    const recorders = people.filter((person) => person.recording).map((person) => person.name);
    const yourPart = switches.stay_out ? "You stay out of it." : "You will be in it, unless you stay out.";
    const who = `${new Intl.ListFormat("en").format(recorders)} ${recorders.length > 1 ? "are" : "is"}`;
    write("recording-text", recorders.length ? `${who} recording. ${yourPart}` : "");
    element("recording").hidden = !recorders.length;
    write("connection", note);
    write("people-count", String(people.length));
    this.canvas.ariaLabel = `The room, with ${people.map((person) => person.name).join(", ")}. ${shared}`;
    const rows = people.map(({ name, muted, hand_raised, recording }, place) => {
      const facts = Object.entries({ you: !place, muted, "hand raised": hand_raised, recording }).filter(
        ([, holds]) => holds,
      );
      return make("li", {}, make("bdi", {}, name), make("small", {}, facts.map(([fact]) => fact).join(", ")));
    });
    element("roster").replaceChildren(...rows);
  }

  /** @param {import("./link.js").Chat} chat */
  addChat({ name, text, own, links }) {
    const anchors = links.map(({ host, url }) =>
      make("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, `Open ${host}`),
    );
    const messages = element("messages");
    messages.append(
      make("div", { className: own ? "own" : "" }, make("bdi", {}, name), make("p", { dir: "auto" }, text), ...anchors),
    );
    if (messages.children.length > KEPT_CHATS) messages.firstChild?.remove();
    messages.scrollTop = messages.scrollHeight;
    if (own || !element("chat").hidden || performance.now() < this.#sinceMs + 300) return;
    write("unread", String(Number(element("unread").textContent) + 1));
    notify(`${name}: ${text.slice(0, 160)}`);
  }

  /** @param {string} buttons a selector */
  #close(buttons) {
    for (const button of all(buttons)) this.open(button, false);
  }

  /** @param {HTMLElement} button */
  #pick(button) {
    for (const each of all("[data-tool]")) each.ariaPressed = String(each === button);
    this.#link.order("Act", { name: button.dataset.tool });
  }

  /** @param {number} x in the canvas's box @param {number} y @param {boolean} pressed @param {number} timeMs */
  #point(x, y, pressed, timeMs) {
    const { width, height, clientWidth, clientHeight } = this.canvas;
    const scale = Math.min(clientWidth / width, clientHeight / height); // the picture lies in the middle of its box
    const coded = (/** @type {number} */ share) => Math.min(Math.max(share + 0.5, 0), 1) * 65535;
    const [across, down] = [(x - clientWidth / 2) / scale / width, (y - clientHeight / 2) / scale / height];
    this.#link.send("p", fields([4, timeMs], [2, coded(across)], [2, coded(down)], [1, Number(pressed)]));
  }

  #listenToPen() {
    const { canvas } = this;
    const cursor = element("cursor");
    const byPointer = (/** @type {PointerEvent} */ event) => {
      if (element("tools").hidden || !event.isPrimary) return;
      if (event.type === "pointerdown" && !event.button) canvas.setPointerCapture(event.pointerId);
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      this.#point(event.offsetX, event.offsetY, ["pointerdown", "pointermove"].includes(event.type), event.timeStamp);
    };
    canvas.onpointerdown = canvas.onpointermove = canvas.onpointerup = canvas.onpointercancel = byPointer;

    let [x, y] = [0, 0]; // from the middle
    canvas.onkeydown = canvas.onkeyup = (event) => {
      const step = event.type === "keydown" ? ARROWS[event.key] : undefined;
      if (element("tools").hidden || !(step || event.key === "Shift")) return;
      event.preventDefault();
      const [halfWidth, halfHeight] = [canvas.clientWidth / 2, canvas.clientHeight / 2];
      x = Math.min(Math.max(x + ARROW_PX * (step?.[0] ?? 0), -halfWidth), halfWidth);
      y = Math.min(Math.max(y + ARROW_PX * (step?.[1] ?? 0), -halfHeight), halfHeight);
      cursor.style.translate = `${x}px ${y}px`;
      this.#point(halfWidth + x, halfHeight + y, event.shiftKey, event.timeStamp);
    };
    canvas.onblur = (event) => this.#point(0, 0, false, event.timeStamp);
  }
}
