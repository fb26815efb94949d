// Push to talk. The console recognises the words, and this device's own voice answers.

import { openDevice } from "./camera.js";
import { $, isShortcut, quoted } from "./dom.js";
import { call, on, post, state } from "./link.js";
import { attempt } from "./news.js";
import * as selection from "./selection.js";

const TAP_MS = 400; // a shorter press goes on listening until the next
const LONGEST_MS = 15000;
const TAIL_MS = 250; // people let go before their last word has ended
const HINT_EVERY_MS = 4000;

const button = $("#talk");
const heard = $("#heard");
let finish = null; // `finish` is set while it listens
let pressedAt = 0;
let answerAwaited = false;
let lastHint = "";
let hintedAt = 0;

function press() {
  if (finish) return finish();
  pressedAt = performance.now();
  attempt(null, converse);
}

function release() {
  if (performance.now() - pressedAt > TAP_MS) finish?.();
}

async function record() {
  const finished = new Promise((done) => (finish = done));
  const limit = setTimeout(finish, LONGEST_MS);
  let stream;
  try {
    stream = await openDevice("microphone", { audio: true });
    const recorder = new MediaRecorder(stream);
    const recorded = new Promise((done) => (recorder.ondataavailable = ({ data }) => done(data)));
    window.speechSynthesis?.cancel();
    recorder.start();
    showListening(true);
    await finished;
    setTimeout(() => recorder.stop(), TAIL_MS);
    return await recorded;
  } finally {
    finish = null;
    clearTimeout(limit);
    showListening(false);
    stream?.getTracks().forEach((track) => track.stop());
  }
}

function showListening(listening) {
  button.classList.toggle("listening", listening);
  $("span", button).textContent = listening ? "Listening…" : "Hold to talk";
}

async function converse() {
  const recording = await record();
  let said;
  heard.textContent = "Recognising…";
  heard.classList.add("said");
  await attempt(button, async () => (said = await (await post("/hear", recording)).json()));
  heard.textContent = said?.text ? quoted(said.text) : "Nothing was heard.";
  if (!said?.text) return;
  answerAwaited = true;
  await obey(said).catch((error) => {
    answerAwaited = false;
    say(error.message.includes("not understood") ? "Sorry, I did not understand." : error.message);
    throw error;
  });
}

async function obey({ text, kind, label }) {
  const words = text.replace(/[.,!?]/g, "");
  if (selection.isOpen()) {
    if (kind === "teach") return selection.nameBox({ label });
    if (kind === "not") return selection.nameBox({ taken_for: label });
    if (/^(no )?not (this|that)( one)?$/i.test(words)) return selection.nameBox();
  }
  try {
    await call("instruct", { sentence: text });
  } catch (error) {
    if (!error.message.includes("not understood") || words.split(" ").length > 3) throw error;
    $(selection.isOpen() ? "#other-name" : "#name").value = words.toLowerCase();
    heard.textContent += " If that is its name, it is ready above.";
    answerAwaited = false;
  }
}

/** Some of a browser's voices send their text to its maker, and those are never used. */
function say(text) {
  const voices = window.speechSynthesis?.getVoices() ?? [];
  const english = voices.filter(({ localService, lang }) => localService && lang.startsWith("en"));
  if (!english.length || finish) return;
  const utterance = new SpeechSynthesisUtterance(text);
  utterance.voice = english.find((voice) => voice.default) ?? english[0];
  speechSynthesis.speak(utterance);
}

window.speechSynthesis?.getVoices(); // they load only once they are asked for

on("news", (message) => {
  if (answerAwaited) say(message);
  answerAwaited &&= Boolean(state.lesson);
});

on("state", () => {
  const hint = answerAwaited && state.lesson?.hint;
  if (!hint || hint === lastHint || performance.now() < hintedAt + HINT_EVERY_MS) return;
  lastHint = hint;
  hintedAt = performance.now();
  say(hint);
});

button.onpointerdown = (event) => {
  button.setPointerCapture(event.pointerId);
  press();
};
button.onlostpointercapture = release;
button.oncontextmenu = (event) => event.preventDefault();
button.onclick = ({ detail }) => detail === 0 && press(); // Enter, or a screen reader

for (const [type, act] of [["keydown", press], ["keyup", release]]) {
  addEventListener(type, (event) => {
    const isFree = event.target === button || !event.target.matches("button, input, summary");
    if (event.key !== " " || !isFree || !isShortcut(event) || !button.offsetParent) return;
    event.preventDefault();
    if (!event.repeat) act();
  });
}
