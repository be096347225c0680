// The one connection to the host. ../protocol.py is its other end.

/**
 * @typedef {"muted" | "camera" | "hand" | "stay_out" | "board" | "sharing"} SwitchName
 * @typedef {{name: string, muted: boolean, hand_raised: boolean, recording: boolean}} Person
 * @typedef {{type: "state", people: Person[], switches: Record<SwitchName, boolean>, note: string, shared: string}} State
 * @typedef {{type: "chat", name: string, text: string, own: boolean, links: {host: string, url: string}[]}} Chat
 * @typedef {State | Chat
 *   | {type: "welcome", looks: string[], cookie: string, seated: boolean}
 *   | {type: "look", name: string, picture: string}
 *   | {type: "seated", ticket: string}
 *   | {type: "notice" | "refused" | "ended", text: string}
 *   | {type: "taken" | "lost" | "closed"}} News
 */

// A packet's headers cost as much as its voice, so all that is due goes in one packet.
const FLUSH_MS = 40;
const SILENCE_MS = 6000;
const REDIAL_MS = [200, 500, 1000, 2000, 4000];
const PART_BYTES = 24000;
const BACKLOG_BYTES = 256000;
const GOING_AWAY = 1001;

/** Little-endian fields. @param {[1 | 2 | 4, number][]} values each with its size in bytes */
export function fields(...values) {
  const bytes = values.flatMap(([size, value]) => [0, 8, 16, 24].slice(0, size).map((shift) => value >>> shift));
  return Uint8Array.from(bytes);
}

/** @param {Uint8Array[]} parts */
function joined(parts) {
  const whole = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let start = 0;
  for (const part of parts) {
    whole.set(part, start);
    start += part.length;
  }
  return whole;
}

/** @param {string} kind @param {Uint8Array[]} parts */
function record(kind, ...parts) {
  const body = joined(parts);
  return joined([fields([1, kind.charCodeAt(0)], [2, body.length]), body]);
}

/** @param {EncodedAudioChunk | EncodedVideoChunk} chunk */
export function bytesOf(chunk) {
  const bytes = new Uint8Array(chunk.byteLength);
  chunk.copyTo(bytes);
  return bytes;
}

export class Link {
  /** @type {WebSocket | null} */ #socket = null;
  /** @type {Uint8Array[]} */ #records = [];
  /** @type {Uint8Array[]} */ #parts = [];
  #seenMs = 0;
  #acknowledged = true;
  #flushedMs = 0;
  #heardMs = 0;
  #failures = 0;
  #answered = false;
  #over = false;
  #knock;
  #onNews;
  #onMedia;

  /**
   * @param {() => string} knock the first message, which holds the link's secret
   * @param {(news: News) => void} onNews
   * @param {(kind: string, stampMs: number, data: Uint8Array) => void} onMedia
   */
  constructor(knock, onNews, onMedia) {
    this.#knock = knock;
    this.#onNews = onNews;
    this.#onMedia = onMedia;
    setInterval(() => this.#tick(), FLUSH_MS / 2);
    this.#dial();
  }

  /** Whether the host has answered. Until then nothing is sent, since its welcome starts everything afresh. */
  get open() {
    return this.#answered && this.#socket?.readyState === WebSocket.OPEN;
  }

  /** Whether something that will soon be out of date is worth sending. */
  get clear() {
    return this.open && (this.#socket?.bufferedAmount ?? 0) < BACKLOG_BYTES / 4;
  }

  /** @param {string} kind @param {Uint8Array[]} parts */
  send(kind, ...parts) {
    if (this.open) this.#records.push(record(kind, ...parts));
  }

  /** @param {string} type @param {object} facts */
  order(type, facts) {
    this.send("o", new TextEncoder().encode(JSON.stringify({ type, ...facts })));
    this.flush();
  }

  /** Send something large in parts, between which the voice can pass. @param {string} kind @param {Uint8Array} data */
  upload(kind, data) {
    for (let start = 0; this.open && start < data.length; start += PART_BYTES) {
      const last = start + PART_BYTES >= data.length;
      this.#parts.push(record(last ? kind : "+", data.subarray(start, start + PART_BYTES)));
    }
    this.flush();
  }

  /** Tell the host, which paces its pictures by it, that this one has come. @param {number} stampMs */
  acknowledge(stampMs) {
    const older = this.#seenMs > stampMs && this.#seenMs < stampMs + SILENCE_MS;
    if (!older && stampMs !== this.#seenMs) [this.#seenMs, this.#acknowledged] = [stampMs, false];
  }

  flush() {
    const socket = this.#socket;
    this.#flushedMs = performance.now();
    if (socket?.readyState !== WebSocket.OPEN) return;
    socket.send(joined([record("c", fields([4, this.#flushedMs], [4, this.#seenMs])), ...this.#records.splice(0)]));
    this.#acknowledged = true;
    while (this.#parts.length && socket.bufferedAmount < BACKLOG_BYTES) socket.send(joined(this.#parts.splice(0, 1)));
  }

  close() {
    this.#over = true;
    this.#socket?.close();
  }

  #tick() {
    const nowMs = performance.now();
    const due = this.#records.length || this.#parts.length || !this.#acknowledged;
    // A tab that has been stopped has messages still to read.
    if (nowMs > this.#flushedMs + SILENCE_MS / 2) this.#heardMs = Math.max(this.#heardMs, nowMs - SILENCE_MS / 2);
    // The voice flushes by itself, and is given time to.
    if (nowMs > this.#flushedMs + (due ? 1.5 * FLUSH_MS : 1000)) this.flush();
    if (this.#socket && nowMs > this.#heardMs + SILENCE_MS) this.#lose(false);
  }

  #dial() {
    const socket = new WebSocket(new URL("/seat", location.href.replace(/^http/, "ws")));
    socket.binaryType = "arraybuffer";
    socket.onopen = () => socket.send(this.#knock());
    socket.onmessage = ({ data }) => this.#take(data);
    socket.onclose = ({ code }) => this.#lose(code === GOING_AWAY);
    this.#socket = socket;
    this.#heardMs = performance.now();
  }

  /** @param {boolean} closed by a host that is shutting down */
  #lose(closed) {
    if (this.#socket) this.#socket.onmessage = this.#socket.onclose = null;
    this.#socket?.close();
    this.#socket = null;
    this.#answered = false;
    this.#records = [];
    this.#parts = [];
    if (this.#over) return;
    this.#onNews({ type: closed ? "closed" : "lost" });
    setTimeout(() => this.#over || this.#dial(), REDIAL_MS[Math.min(this.#failures++, REDIAL_MS.length - 1)]);
  }

  /** @param {ArrayBuffer} message */
  #take(message) {
    const bytes = new Uint8Array(message);
    const kind = String.fromCharCode(bytes[0]);
    [this.#heardMs, this.#answered] = [performance.now(), true];
    if (kind === "n") {
      this.#onNews(JSON.parse(new TextDecoder().decode(bytes.subarray(1))));
    } else if (bytes.length >= 5) {
      this.#failures = 0;
      this.#onMedia(kind, new DataView(message).getUint32(1, true), bytes.subarray(5));
    }
    this.#tick(); // a hidden tab's timers are slowed, and its messages are not
  }
}
