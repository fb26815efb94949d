// This device's own camera, for a console that has no robot.

import { $, make } from "./dom.js";
import { isSending, on, send, state } from "./link.js";
import { attempt } from "./news.js";

const PERIOD_MS = 1000 / 30;

const video = make("video", { muted: true, playsInline: true });
const canvas = make("canvas");
let stream = null;
let cameras = [];
let accepted = false;

/** The browser's own errors do not say what to do. */
export async function openDevice(kind, constraints) {
  if (!isSecureContext) throw new Error(`the ${kind} works only over HTTPS, or at localhost`);
  return navigator.mediaDevices.getUserMedia(constraints).catch(({ name }) => {
    const why = name === "NotAllowedError" ? "allow it in the browser" : "there is none, or it is in use";
    throw new Error(`cannot use the ${kind}: ${why}`);
  });
}

async function start(choice = { facingMode: "user" }) {
  stop();
  stream = video.srcObject = await openDevice("camera", { video: { width: 640, height: 480, ...choice } });
  stream.getTracks()[0].onended = stop;
  await video.play();
  cameras = (await navigator.mediaDevices.enumerateDevices()).filter(({ kind }) => kind === "videoinput");
  send("film");
  upload(stream);
}

function stop() {
  stream?.getTracks().forEach((track) => track.stop());
  stream = null;
  accepted = false;
  send("cut");
}

async function upload(own) {
  let lastFrame = -1;
  while (stream === own) {
    const began = performance.now();
    const frame = video.getVideoPlaybackQuality().totalVideoFrames || began;
    if (frame === lastFrame || !state.filming_wanted || isSending() || !video.videoWidth) {
      await pause(PERIOD_MS / (state.filming_wanted ? 4 : 0.2));
      continue;
    }
    lastFrame = frame;
    canvas.width = video.videoWidth;
    canvas.height = video.videoHeight;
    canvas.getContext("2d").drawImage(video, 0, 0);
    send(await new Promise((done) => canvas.toBlob(done, "image/jpeg", 0.9)));
    await pause(began + PERIOD_MS - performance.now());
  }
}

const pause = (ms) => new Promise((done) => setTimeout(done, ms));

$("#start-camera").onclick = ({ target }) => attempt(target, start);
$("#stop-camera").onclick = stop;
$("#switch-camera").onclick = ({ target }) => {
  const { deviceId } = stream.getTracks()[0].getSettings();
  const next = cameras[(cameras.findIndex((each) => each.deviceId === deviceId) + 1) % cameras.length];
  attempt(target, () => start({ deviceId: { exact: next.deviceId } }));
};

on("connected", () => {
  accepted = false;
  if (stream) state.filming ? stop() : send("film");
});
on("state", () => {
  const ours = state.filming === state.you;
  if (accepted && !ours) stop(); // another browser has taken over
  accepted = ours && Boolean(stream);
  $("#stop-camera").hidden = !stream;
  $("#switch-camera").hidden = !stream || cameras.length < 2;
});
