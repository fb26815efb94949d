// The live picture. A frame, its masks and its boxes are drawn in one step.

import { fit, place } from "./boxes.js";
import { $, capitalised, coloured, make } from "./dom.js";
import { call, on, send, state } from "./link.js";
import { attempt } from "./news.js";

const NO_CAMERA_MS = 2500;

const canvas = $("#picture canvas");
const pen = canvas.getContext("2d");
const buttons = new Map(); // by track, so that the keyboard's focus stays on its object
let drawing = Promise.resolve();
let frozen = false;
let owed = 0;
let heardAt = performance.now();

/** What is on the screen, if anything is. */
export let shot = null;

/** The console sends no more until it is asked, and keeps the frame for our requests. */
export function freeze() {
  frozen = true;
}

export function thaw() {
  frozen = false;
  heardAt = performance.now();
  for (; owed > 0; owed--) send("next");
}

async function draw(next) {
  const bitmap = await createImageBitmap(next.jpeg).catch(() => null);
  await new Promise(requestAnimationFrame);
  if (bitmap && !frozen) {
    shot = next;
    fit($("#picture"), shot);
    if (canvas.width !== bitmap.width || canvas.height !== bitmap.height) {
      canvas.width = bitmap.width;
      canvas.height = bitmap.height;
    }
    pen.drawImage(bitmap, 0, 0);
    shot.found.forEach(drawMask);
    drawBoxes();
    $("#no-camera").hidden = true;
  }
  bitmap?.close();
  owed++;
  if (!frozen) thaw();
}

function drawMask({ outline, colour }) {
  const zoom = canvas.width / shot.width;
  pen.beginPath();
  for (const [x, y] of outline) pen.lineTo(x * zoom, y * zoom);
  pen.fillStyle = `${colour}59`;
  pen.fill();
}

function drawBoxes() {
  const byTrack = new Map(shot.found.map((found, row) => [found.track < 0 ? -1 - row : found.track, found]));
  for (const [track, button] of buttons) {
    if (!byTrack.has(track)) buttons.delete(track) && button.remove();
  }
  for (const [track, found] of byTrack) {
    if (!buttons.has(track)) {
      buttons.set(track, make("button", { className: "box" }, make("span", { className: "tag" })));
      $("#found").prepend(buttons.get(track));
    }
    const button = Object.assign(buttons.get(track), { found });
    const [x1, y1, x2, y2] = found.box;
    button.firstChild.textContent = `${found.label} ${Math.round(100 * found.score)}%`;
    button.classList.toggle("high", y1 < 0.1 * shot.height);
    button.classList.toggle("far-right", x1 > 0.7 * shot.width);
    button.style.width = `${(100 * (x2 - x1)) / shot.width}%`;
    button.style.height = `${(100 * (y2 - y1)) / shot.height}%`;
    place(coloured(button, found.colour), found.box, shot);
  }
}

/** A picture that has stopped must not pass for a live one. */
function showSilence() {
  const panel = $("#no-camera");
  const online = state.connection === "up";
  const wantsCamera = state.takes_camera && !state.filming;
  if (online && !wantsCamera && (frozen || performance.now() - heardAt < NO_CAMERA_MS)) return;
  if (state.connection === "opening") return;
  const why = wantsCamera ? "Its pictures go only to the console." : state.report?.no_camera;
  $("h2", panel).textContent = online ? "No camera" : "No connection";
  $("p", panel).textContent = capitalised((online && why) || "it will come back by itself");
  $("#start-camera").hidden = !(online && state.takes_camera);
  panel.hidden = false;
}

export function watch(watching) {
  send(watching ? "watch" : "rest");
  heardAt = performance.now();
}

const slider = $("#threshold");
let sliding = false;
const showThreshold = (value) => ($(".slider output").value = `${Math.round(100 * value)}%`);

slider.oninput = () => {
  sliding = true;
  showThreshold(slider.value);
};
slider.onchange = async () => {
  const threshold = slider.valueAsNumber;
  await attempt(null, () => call("set_threshold", { threshold }));
  sliding = slider.valueAsNumber !== threshold;
};
$("#masks").onchange = ({ target }) => attempt(null, () => call("show_masks", { masks: target.checked }));

on("shot", (next) => (drawing = drawing.then(() => draw(next))));
on("connected", () => (owed = 0));
on("state", () => {
  showSilence();
  const threshold = state.report?.threshold;
  slider.disabled = threshold == null;
  if (!sliding && !slider.disabled) showThreshold((slider.value = threshold));
  $("#masks").checked = state.masks;
});
