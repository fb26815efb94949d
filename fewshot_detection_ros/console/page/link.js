// The connection to the console: its state and pictures in, and requests out.

const RETRY_MS = 1000;
const SILENT_MS = 6000; // the state comes every second

/** The latest state. `connection` is "up", "down", or "refused" for want of the token. */
export const state = { connection: "opening" };

const events = new EventTarget();
let socket, silence;

export function on(name, listener) {
  events.addEventListener(name, (event) => listener(event.detail));
}

export function emit(name, detail) {
  events.dispatchEvent(new CustomEvent(name, { detail }));
}

export function send(message) {
  if (socket?.readyState === WebSocket.OPEN) socket.send(message);
}

export const isSending = () => socket?.bufferedAmount > 0;

export function connect() {
  socket = new WebSocket(`${location.origin.replace("http", "ws")}/live`);
  socket.binaryType = "arraybuffer";
  socket.onclose = reconnect;
  socket.onmessage = ({ data }) => {
    expectMore();
    if (typeof data !== "string") return emit("shot", unpacked(data));
    const isNew = state.connection !== "up";
    Object.assign(state, { news: undefined }, JSON.parse(data), { connection: "up" });
    if (isNew) emit("connected");
    emit("state");
  };
  expectMore();
}

/** When Wi-Fi fails, a socket does not close: it only falls silent. */
function expectMore() {
  clearTimeout(silence);
  silence = setTimeout(reconnect, SILENT_MS);
}

async function reconnect() {
  clearTimeout(silence);
  socket.onclose = socket.onmessage = null;
  socket.close();
  const probe = await fetch("/", { signal: AbortSignal.timeout(RETRY_MS) }).catch(() => null);
  state.connection = probe?.status === 401 ? "refused" : "down";
  emit("state");
  setTimeout(connect, RETRY_MS);
}

function unpacked(packet) {
  const end = 4 + new DataView(packet).getUint32(0);
  const about = JSON.parse(new TextDecoder().decode(packet.slice(4, end)));
  return { ...about, jpeg: new Blob([packet.slice(end)]) };
}

/** The response. A refusal is thrown, with its reason. */
export async function post(path, body) {
  const response = await fetch(path, { method: "POST", body }).catch(() => {
    throw new Error("there is no connection to the console");
  });
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** One of the console's `Actions`. */
export async function call(action, values = {}) {
  return (await post(`/api/${action}`, JSON.stringify(values))).json();
}
