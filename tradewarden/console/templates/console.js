"use strict";
// Signing in, the buttons, and keeping the server's HTML up to date.

const REFRESH_MS = 2000;
const byId = (id) => document.getElementById(id);

function say(text, tone) {
  Object.assign(byId("toast"), { textContent: text, className: `banner ${tone}`, hidden: false });
  clearTimeout(say.timer);
  say.timer = setTimeout(() => (byId("toast").hidden = true), tone === "good" ? 8000 : 30000);
}

function post(path, token, body) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  return fetch(path, { method: "POST", headers, body: JSON.stringify(body ?? {}) });
}

async function signIn(token) {
  const reply = await post("/session", token).catch(() => null);
  if (!reply?.ok) {
    delete localStorage.token;
    return say("That token was not accepted.", "bad");
  }
  localStorage.token = token;
  if (byId("sign-in")) location.reload();
}

async function act(button) {
  const { action, order, ask, confirm: question } = button.dataset;
  const reason = ask ? prompt(ask) : "";
  if (reason === null || (question && !confirm(question))) return;
  if (!localStorage.token) await signIn(prompt("Actions need the console's token:") ?? "");
  if (!localStorage.token) return;
  button.disabled = true;
  try {
    const reply = await post(`/actions/${action}`, localStorage.token, { order_id: order, reason });
    if (reply.status === 401) delete localStorage.token;
    const { message, tone } = await reply.json();
    say(message, tone ?? "bad");
  } catch {
    say("No answer came. Check the timeline before you try again.", "bad");
  }
  button.disabled = false;
  await refresh();
}

// The HTML last received for each live part. A part is replaced only when that changes.
const received = new Map([...document.querySelectorAll("[data-live]")].map((e) => [e.id, e.innerHTML]));

function update(part, fresh) {
  if (!fresh || received.get(part.id) === fresh.innerHTML || part.querySelector(".zoomed")) return;
  received.set(part.id, fresh.innerHTML);
  const folds = (decision) => [decision, ...decision.querySelectorAll("details")];
  const opened = [...part.querySelectorAll("details[id][open]")].map((d) => [d.id, folds(d).map((f) => f.open)]);
  part.replaceChildren(...fresh.childNodes);
  for (const [id, states] of opened) {
    if (byId(id)) folds(byId(id)).forEach((fold, n) => (fold.open = states[n]));
  }
}

async function refresh() {
  const turn = (refresh.turn = {});
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    if (reply.status === 401) return location.reload();
    if (!reply.ok) throw new Error(reply.statusText);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn !== refresh.turn) return;
    document.title = page.title;
    for (const part of document.querySelectorAll("[data-live]")) update(part, page.getElementById(part.id));
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
}

async function keepFresh() {
  await refresh();
  setTimeout(keepFresh, document.hidden ? 5 * REFRESH_MS : REFRESH_MS);
}

function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token) {
    history.replaceState(null, "", location.pathname + location.search);
    signIn(token);
  }
  return token;
}

addEventListener("hashchange", signInFromLink);
const linked = signInFromLink();
if (byId("sign-in")) {
  byId("sign-in").addEventListener("submit", (event) => {
    event.preventDefault();
    signIn(byId("token").value.trim());
  });
  // Once only, or a browser that refuses cookies would reload for ever.
  const reloaded = performance.getEntriesByType("navigation")[0].type === "reload";
  if (!linked && !reloaded && localStorage.token) signIn(localStorage.token);
} else if (received.size) {
  if (new URLSearchParams(location.search).get("about")) document.querySelector(".decision")?.toggleAttribute("open");
  document.addEventListener("visibilitychange", refresh);
  document.addEventListener("click", (event) => event.target.dataset.action && act(event.target));
  setTimeout(keepFresh, REFRESH_MS);
}
