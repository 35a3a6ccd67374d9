// Talking to the server, and showing what goes wrong.

import { byId, element } from "./dom.js";

const POLL_MILLISECONDS = 1500;
const TIMEOUT_MILLISECONDS = 20000;
const UNREACHABLE =
  "The server does not answer, so nothing more can be saved. Earlier answers are safe. " +
  "Run the same command again, and this page carries on.";

// A reload keeps its row and its undo steps. A duplicated tab has the same storage, and must not.
const isReload = performance.getEntriesByType("navigation")[0]?.type === "reload";
const tab = (isReload && sessionStorage.getItem("tab")) || Math.random().toString(36).slice(2);
sessionStorage.setItem("tab", tab);

const statusListeners = [];
const problems = { connection: "", action: "", lasting: [] };
let requestsSent = 0;
let latestAnswered = 0;

export function onStatus(listener) {
  statusListeners.push(listener);
}

/** Send a request, and return its reply with `ok` added. A problem with it shows until the next action. */
export async function act(route, body = {}) {
  const reply = await send(route, body);
  problems.action = reply.problem ?? "";
  showProblems();
  return reply;
}

/** Send a request whose problem, if any, the caller shows. */
export async function send(route, body = {}) {
  const number = ++requestsSent;
  let reply;
  try {
    const response = await fetch(`api/${route}`, {
      method: "POST",
      headers: { "Content-Type": "application/json", Authorization: `Bearer ${token()}` },
      body: JSON.stringify({ tab, ...body }),
      signal: AbortSignal.timeout(TIMEOUT_MILLISECONDS),
    });
    reply = { ...(await response.json()), ok: response.ok };
    problems.connection = "";
    if (response.status === 401 || response.status === 403) {
      problems.connection = reply.problem;
      reply = { ok: false };
    }
  } catch {
    problems.connection = UNREACHABLE;
    reply = { ok: false };
  }
  if (reply.status && number > latestAnswered) {
    latestAnswered = number;
    problems.lasting = reply.status.problems;
    statusListeners.forEach((listener) => listener(reply.status));
  }
  showProblems();
  return reply;
}

/** Keep asking for the status, which brings the model's progress and shows a stopped server. */
export async function poll(afterEach) {
  const reply = await send("status");
  if (reply.ok) await afterEach();
  setTimeout(() => poll(afterEach), POLL_MILLISECONDS);
}

/** Return the token in the address, as the bytes of its UTF-8, which is all that a header can carry. */
function token() {
  const text = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
  return String.fromCharCode(...new TextEncoder().encode(text));
}

function showProblems() {
  const messages = [problems.connection, problems.action, ...problems.lasting].filter(Boolean);
  const banner = byId("problems");
  if (banner.textContent === messages.join("")) return; // or a screen reader would say it again
  banner.replaceChildren(...messages.map((message) => element("p", {}, message)));
  banner.hidden = messages.length === 0;
}
