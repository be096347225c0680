// The screen before the call: a name, a look, and a check of the camera.

import { all, element, find, make, write } from "./dom.js";

const MOST_MB = 64;
const SELFIE_PX = 1600;

/** @typedef {{kind: string, data: Uint8Array}} Upload */

export class Lobby {
  /** @type {Upload | null} */ #accepted = null; // kept here, in case the host must have it again
  /** @type {Upload | null} */ sent = null; // and not yet answered
  #link;

  /** @param {import("./link.js").Link} link @param {() => boolean} filming */
  constructor(link, filming) {
    this.#link = link;
    const dialog = find("selfie-dialog", HTMLDialogElement);
    element("own-file").onclick = () => element("avatar-file").click();
    element("photo").onclick = () => element("photo-file").click();
    element("selfie").onclick = () => {
      element("snap").hidden = !filming();
      dialog.showModal();
    };
    element("snap").onclick = () => this.#sendSelfie(find("camera", HTMLVideoElement));
    dialog.onclick = ({ target }) => target instanceof HTMLButtonElement && dialog.close();
    this.#onFile("photo-file", (file) => this.#sendSelfie(file));
    this.#onFile("avatar-file", async (file) => {
      if (!file.size || file.size > MOST_MB * 2 ** 20)
        return this.refuse(`An avatar is a file of up to ${MOST_MB} MB.`);
      this.#send({ kind: "A", data: new Uint8Array(await file.arrayBuffer()) });
    });
  }

  get name() {
    return find("name", HTMLInputElement).value;
  }

  /** A shipped avatar's name, or "" for the guest's own. */
  get look() {
    return /** @type {HTMLInputElement | undefined} */ (all("#looks input:checked")[0])?.value ?? "";
  }

  /** @param {string[]} looks @param {string | undefined} chosen @param {boolean} seated or else the host has no upload */
  welcome(looks, chosen, seated) {
    if (!all("#looks input").length) {
      for (const name of looks)
        this.#card(name).input.checked = name === (chosen && looks.includes(chosen) ? chosen : looks[0]);
    }
    const again = this.sent ?? (this.look ? null : this.#accepted);
    if (again && !seated) this.#send(again);
  }

  /** @param {string} name @param {string} picture */
  showLook(name, picture) {
    const { input, image } = this.#card(name);
    image.src = picture;
    if (name) return;
    [input.checked, this.#accepted] = [true, this.sent];
    this.#settle("");
  }

  /** @param {string} text */
  refuse(text) {
    this.#settle(text);
  }

  /** Dot the face's landmarks over the camera's picture. @param {Float32Array} [points] */
  showFace(points = new Float32Array()) {
    const { videoWidth: width, videoHeight: height } = find("camera", HTMLVideoElement);
    const pen = Object.assign(find("dots", HTMLCanvasElement), { width, height }).getContext("2d");
    if (!pen) return;
    pen.drawImage(find("camera", HTMLVideoElement), 0, 0);
    pen.fillStyle = "#8fd3ff";
    for (let at = 0; at < points.length; at += 3) pen.fillRect(points[at] - 0.8, points[at + 1] - 0.8, 1.6, 1.6);
  }

  /** @param {string} id @param {(file: File) => unknown} take */
  #onFile(id, take) {
    const input = find(id, HTMLInputElement);
    input.onchange = () => {
      if (input.files?.length) take(input.files[0]);
      input.value = "";
    };
  }

  /** Drawn afresh, a photo leaves its place and its other tags behind. @param {ImageBitmapSource} source */
  async #sendSelfie(source) {
    try {
      const photo = await createImageBitmap(source);
      const scale = Math.min(SELFIE_PX / Math.max(photo.width, photo.height), 1);
      const canvas = new OffscreenCanvas(Math.ceil(scale * photo.width), Math.ceil(scale * photo.height));
      canvas.getContext("2d")?.drawImage(photo, 0, 0, canvas.width, canvas.height);
      const file = await canvas.convertToBlob({ type: "image/jpeg", quality: 0.93 });
      this.#send({ kind: "S", data: new Uint8Array(await file.arrayBuffer()) });
    } catch {
      this.refuse("This browser cannot read that picture.");
    }
  }

  /** @param {Upload} upload */
  #send(upload) {
    this.#link.upload(upload.kind, upload.data);
    this.#settle("", upload);
  }

  /** @param {string} problem @param {Upload | null} sent */
  #settle(problem, sent = null) {
    this.sent = sent;
    write("problem", problem);
    write(
      "progress",
      !sent ? "" : sent.kind === "S" ? "Making your avatar. This takes about 15 seconds." : "Sending your avatar.",
    );
    for (const id of ["own-file", "selfie"]) find(id, HTMLButtonElement).disabled = Boolean(sent);
  }

  /** @param {string} name */
  #card(name) {
    let card = all("#looks label").find((label) => label.querySelector("input")?.value === name);
    if (!card) {
      const input = make("input", { type: "radio", name: "look", value: name });
      card = make("label", { className: "look" }, input, make("img", { alt: "" }), make("span", {}, name || "Yours"));
      element("own-file").before(card);
    }
    const [input, image] = card.children;
    return { input: /** @type {HTMLInputElement} */ (input), image: /** @type {HTMLImageElement} */ (image) };
  }
}
