// A browser guest. The host seats them and draws the room; this page plays it, and sends back voice and face.

import { all, element, find, make, notify, showScreen, storage, write } from "./dom.js";
import { Camera } from "./face.js";
import { Link } from "./link.js";
import { Lobby } from "./lobby.js";
import { Microphone } from "./microphone.js";
import { Player, videoCodec } from "./player.js";
import { Room } from "./room.js";
import { SharedScreen } from "./screen.js";

/** @typedef {import("./link.js").SwitchName} SwitchName */

const CAMERA = { width: { ideal: 640 }, height: { ideal: 480 }, frameRate: { ideal: 30 }, facingMode: "user" };
const MICROPHONE = { echoCancellation: true, noiseSuppression: true, channelCount: 1 };
/** @type {Record<string, string>} */
const DEVICES = { audioinput: "Microphone", videoinput: "Camera" };
const TRACKING = {
  loading: "Your voice moves your lips until the face tracker has loaded",
  failed: "The face tracker cannot run, so your voice moves your lips",
  face: "Only these dots leave this device",
  "no face": "No face in view",
};
const remembered = storage("localStorage");
const tab = storage("sessionStorage"); // it outlasts a reload, and gets the seat back

class Guest {
  /** @type {Record<SwitchName, boolean>} */
  #switches = {
    muted: false,
    camera: true,
    hand: false,
    stay_out: false,
    board: false,
    sharing: false,
    ...JSON.parse(tab.switches ?? "{}"),
  };
  #hosts = { ...this.#switches }; // as the host last had them
  #wanted = Boolean(tab.ticket); // the user has asked to join
  #seat = /** @type {"none" | "choosing" | "taken"} */ ("none");
  #opening = /** @type {Promise<unknown> | null} */ (null);
  #link = new Link(
    () => `${location.hash.replace(/%[0-9a-f]{2}|[^a-z2-7]/gi, "")} ${tab.ticket ?? ""}`,
    (news) => this.#take(news),
    (kind, stampMs, data) => this.#player.take(kind, stampMs, data),
  );
  #room = new Room(this.#link);
  #camera = new Camera(this.#link, find("camera", HTMLVideoElement));
  #microphone = new Microphone(this.#link);
  #screen = new SharedScreen(this.#link);
  #lobby = new Lobby(this.#link, () => Boolean(this.#camera.track));
  #shown = "";
  #toldOfFailure = false;
  #player;
  #codec;

  /** @param {import("./player.js").Codec} codec */
  constructor(codec) {
    this.#codec = codec;
    this.#player = new Player(this.#room.canvas, codec);
    this.#player.onFailure = () => setTimeout(() => this.#askForPictures(true), 500);
    this.#player.onKeptUp = (stampMs) => this.#link.acknowledge(stampMs);
    this.#camera.onTracked = (tracked) => element("lobby").hidden || this.#lobby.showFace(tracked.points);
    this.#microphone.onBlock = () => [this.#camera.poll(), this.#screen.poll()];
    find("name", HTMLInputElement).value = tab.name ?? remembered.name ?? "";
    element("share").hidden = !navigator.mediaDevices.getDisplayMedia;
    element("join-form").onsubmit = (event) => {
      event.preventDefault();
      this.#wanted = true;
      this.#join();
    };
    element("leave").onclick = () => {
      this.#link.order("Act", { name: "leave" });
      this.#end("You have left the call.");
    };
    for (const button of all("[data-switch]")) {
      const name = /** @type {SwitchName} */ (button.dataset.switch);
      button.onclick = () => this.#flip(name, !this.#switches[name]);
    }
    element("audioinput").onchange = () => this.#open(true, false);
    element("videoinput").onchange = () => this.#open(false, this.#switches.camera);
    // A browser may keep a page silent until it is touched.
    addEventListener("click", () => [this.#player.sound.resume(), this.#microphone.context.resume()]);
    addEventListener("visibilitychange", () => this.#askForPictures());
    setInterval(() => this.#askForPictures(), 500);
    setInterval(() => this.#refresh(), 80);
  }

  /** @param {import("./link.js").News} news */
  #take(news) {
    switch (news.type) {
      case "welcome":
        document.cookie = `${news.cookie}; Path=/tracker; SameSite=Strict${location.protocol === "https:" ? "; Secure" : ""}`;
        this.#opening ??= this.#open(true, this.#switches.camera);
        this.#seat = news.seated ? "taken" : "choosing";
        this.#hosts = { ...this.#switches }; // so that a switch that it never heard of goes back, or is sent again
        this.#player.restart();
        this.#camera.restart();
        this.#lobby.welcome(news.looks, tab.look, news.seated);
        this.#wanted &&= news.seated || tab.look === this.#lobby.look; // a reload forgets an upload
        showScreen(this.#wanted ? "call" : "lobby");
        this.#askForPictures(true);
        if (news.seated) this.#room.restart();
        return this.#join();
      case "look":
        this.#lobby.showLook(news.name, news.picture);
        return this.#join();
      case "refused":
        this.#wanted = false;
        this.#lobby.refuse(news.text);
        return showScreen("lobby");
      case "seated":
        if (news.ticket) tab.ticket = news.ticket;
        return this.#room.restart();
      case "state":
        this.#follow(news.switches);
        return this.#room.show(news);
      case "chat":
        return this.#room.addChat(news);
      case "notice":
        return notify(news.text);
      case "taken":
        return this.#screen.taken();
      case "ended":
        return this.#end(news.text);
      default:
        this.#seat = "none";
        this.#screen.stop();
        write("connection", "Reconnecting to the host");
        write("opening", "The host cannot be reached. Trying again.");
        if (news.type === "closed")
          this.#rest("The host has closed the room.\nIf it opens again soon, this page will rejoin.");
    }
  }

  #join() {
    if (!this.#wanted || this.#seat !== "choosing" || this.#lobby.sent) return;
    const { name, look } = this.#lobby;
    const { muted, camera, stay_out } = this.#switches;
    Object.assign(tab, { name, look });
    remembered.name = name;
    this.#seat = "taken";
    this.#hosts = { ...this.#switches };
    write("connection", "Joining");
    showScreen("call");
    this.#askForPictures();
    this.#link.order("Join", { name: name.toWellFormed(), look, muted, camera, stay_out });
  }

  /** Tell the host of a new shape for the picture, or that nobody is looking. */
  #askForPictures(afresh = false) {
    const show = { codec: this.#codec, aspect: Math.min(this.#room.aspect, 10), visible: !document.hidden };
    const summary = `${Math.round(20 * Math.log(show.aspect))} ${show.visible}`;
    if (this.#seat === "none" || (summary === this.#shown && !afresh)) return;
    this.#shown = summary;
    this.#link.order("Show", show);
  }

  /** Follow what has changed at the host's end, as when it mutes this guest. @param {Record<SwitchName, boolean>} hosts */
  #follow(hosts) {
    for (const name of /** @type {SwitchName[]} */ (Object.keys(hosts))) {
      // Only the user turns a device on, or agrees to be recorded.
      const guarded =
        { muted: false, camera: true, stay_out: false, hand: null, board: null, sharing: null }[name] === hosts[name];
      if (hosts[name] !== this.#hosts[name] && !guarded) this.#switches[name] = hosts[name];
      if (hosts[name] !== this.#switches[name] && guarded)
        this.#link.order("Switch", { name, on: this.#switches[name] });
    }
    if (this.#hosts.sharing && !hosts.sharing) this.#screen.stop();
    if (!this.#switches.camera) this.#camera.use();
    this.#hosts = hosts;
  }

  /** @param {SwitchName} name @param {boolean} on */
  #flip(name, on) {
    if (name === "sharing")
      return on ? this.#screen.start().catch(() => notify("Nothing is shared.")) : this.#screen.stop();
    this.#switches[name] = on;
    if (this.#seat === "taken") this.#link.order("Switch", { name, on });
    if (name === "camera") on ? this.#open(false, true) : this.#camera.use();
    if (name === "muted" && !on && !this.#microphone.track) this.#open(true, false);
    this.#refresh();
  }

  /**
   * Ask for both devices at once, and if that fails, for each alone.
   * @param {boolean} audio @param {boolean} video @returns {Promise<void>}
   */
  async #open(audio, video) {
    const chosen = (/** @type {string} */ kind) => {
      const exact = find(kind, HTMLSelectElement).value;
      return exact ? { deviceId: { exact } } : {};
    };
    if (!(audio || video)) return;
    try {
      const wanted = {
        audio: audio && { ...MICROPHONE, ...chosen("audioinput") },
        video: video && { ...CAMERA, ...chosen("videoinput") },
      };
      const stream = await navigator.mediaDevices.getUserMedia(wanted);
      for (const track of stream.getTracks()) {
        const isCamera = track.kind === "video";
        track.onended = () => (isCamera ? this.#flip("camera", false) : this.#flip("muted", true));
        if (!this.#opening || (isCamera && !this.#switches.camera))
          track.stop(); // it is no longer wanted
        else await (isCamera ? this.#camera : this.#microphone).use(track);
        await listDevices(`${track.kind}input`, track.getSettings().deviceId);
      }
    } catch {
      if (audio && video) return this.#open(true, false).then(() => this.#open(false, true));
      this.#flip(audio ? "muted" : "camera", audio);
      notify(
        audio
          ? "The microphone cannot be opened, so the others will not hear you."
          : "The camera cannot be opened, so your voice moves your lips.",
      );
    }
  }

  #refresh() {
    const switches = this.#switches;
    for (const button of all("[data-switch]")) {
      button.ariaPressed = String(switches[/** @type {SwitchName} */ (button.dataset.switch)]);
    }
    if (tab.switches !== JSON.stringify(switches)) tab.switches = JSON.stringify(switches);
    this.#camera.sending = this.#seat === "taken";
    this.#microphone.sending = this.#seat === "taken" && !switches.muted;
    this.#screen.poll();
    element("silent").hidden = this.#player.sound.state === "running";
    const status = this.#camera.track && this.#camera.status;
    write("untracked", status === "loading" ? TRACKING.loading : "");
    if (element("lobby").hidden) {
      if (status === "failed" && !this.#toldOfFailure) notify(TRACKING.failed);
      this.#toldOfFailure = status === "failed";
      return;
    }
    if (status === "loading" || status === "failed") this.#lobby.showFace();
    element("preview").classList.toggle("filming", Boolean(this.#camera.track));
    find("level", HTMLMeterElement).value = switches.muted ? 0 : this.#microphone.level;
    write("tracking", status ? TRACKING[status] : "With no camera, your voice moves your lips");
    write("join", this.#wanted ? "Joining" : "Join the call");
  }

  /** Let go of the devices, and say why. @param {string} text */
  #rest(text) {
    this.#opening = null;
    this.#screen.stop();
    this.#camera.use();
    this.#microphone.use();
    showEnd(text);
  }

  /** @param {string} text */
  #end(text) {
    this.#rest(text);
    this.#seat = "none";
    this.#link.close();
    delete tab.ticket;
  }
}

/** @param {string} kind @param {string} [chosen] */
async function listDevices(kind, chosen) {
  const devices = (await navigator.mediaDevices.enumerateDevices()).filter((device) => device.kind === kind);
  const options = devices.map(({ deviceId, label }) =>
    make("option", { value: deviceId, selected: deviceId === chosen }, label || DEVICES[kind]),
  );
  element(kind).replaceChildren(...options);
}

/** @param {string} text a cause, and perhaps a line of advice */
function showEnd(text) {
  const [cause, advice = ""] = text.split("\n");
  write("cause", cause[0].toUpperCase() + cause.slice(1));
  write("advice", advice);
  showScreen("ended");
}

element("again").onclick = () => location.reload();
addEventListener("hashchange", () => {
  delete tab.ticket;
  location.reload();
});
for (const button of all("#tools button, #preview button, header button")) button.title = button.textContent;
try {
  new Guest(await videoCodec());
} catch (error) {
  console.error(error);
  showEnd("This browser cannot play the call.\nOpen the link in a current Chrome, Edge, Firefox or Safari.");
}
