// Shows the gateway's status each second, and has it draw its result on a picture.
// Whatever comes from the gateway is set as text, never as markup.

const POLL_MS = 1000;
const STATUS_TIMEOUT_MS = 5000;
const DRAW_TIMEOUT_MS = 60000;
const CHART_POINTS = 60;
const KEY_ITEM = `elkhorn key for ${location.pathname}`;

const $ = (id) => document.getElementById(id);
const count = (number) => number.toLocaleString("en");

// Leaves equal text alone, which keeps a selection and spares a screen reader the repeat.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

function setBadge(element, text, tone) {
  setText(element, text);
  element.dataset.tone = tone;
}

// Talking to the gateway

let key = "";
try {
  key = sessionStorage.getItem(KEY_ITEM) ?? "";
} catch {
  // A browser that blocks cookies blocks storage too. The key then lasts until a reload.
}

function setKey(value) {
  key = value;
  try {
    sessionStorage.setItem(KEY_ITEM, key);
  } catch {
    // As above.
  }
}

// Returns the reply's JSON. A refusal throws an error that has the HTTP `status`.
async function ask(path, timeout, { signal, ...options } = {}) {
  const deadline = AbortSignal.timeout(timeout);
  // fetch() throws on a header beyond Latin-1, and a mistyped key should get a refusal instead.
  const bytes = String.fromCharCode(...new TextEncoder().encode(key));
  let response;
  try {
    response = await fetch(path, {
      ...options,
      cache: "no-store",
      headers: key ? { Authorization: `Bearer ${bytes}` } : {},
      signal: signal ? AbortSignal.any([signal, deadline]) : deadline,
    });
  } catch {
    const late = `The gateway did not answer in ${timeout / 1000} seconds.`;
    throw new Error(deadline.aborted ? late : "The gateway cannot be reached.");
  }
  const reply = await response.json().catch(() => null);
  if (response.ok && reply) return reply;
  const why = reply?.error ?? `The reply (HTTP ${response.status}) is not the gateway's.`;
  throw Object.assign(new Error(why), { status: response.status });
}

// Devices and models

// Gives `list` a card for each item, and keeps the cards that it has while their `field` is equal.
function showCards(list, template, items, field, fill) {
  items.forEach((item, index) => {
    let card = list.children[index];
    if (card?.dataset.id !== item[field]) {
      const old = card;
      card = $(template).content.firstElementChild.cloneNode(true);
      card.dataset.id = item[field];
      if (old) old.replaceWith(card);
      else list.append(card);
    }
    fill(card, item, index);
  });
  while (list.children.length > items.length) list.lastElementChild.remove();
}

function showFields(card, fields) {
  for (const [name, text] of Object.entries(fields)) {
    setText(card.querySelector(`[data-show=${name}]`), text);
  }
}

// For each device's card: its last reading, and the loads in its chart.
let histories = new WeakMap();

// Returns the device's loads, from 0 to 1 and oldest first. A load needs two readings.
function recordLoad(card, busy, seconds) {
  const last = histories.get(card);
  let loads = [];
  // A count that went back means that the gateway has restarted.
  if (last && seconds > last.seconds && busy >= last.busy) {
    const load = Math.min(1, (busy - last.busy) / (seconds - last.seconds));
    loads = [...last.loads, load].slice(-CHART_POINTS);
  }
  histories.set(card, { busy, seconds, loads });
  return loads;
}

function showChart(card, loads) {
  const left = CHART_POINTS - loads.length;
  const points = loads.map((load, index) => `${left + index},${100 - 100 * load}`).join(" ");
  card.querySelector("polyline").setAttribute("points", points);
  const area = points && `${left},100 ${points} ${CHART_POINTS - 1},100`;
  card.querySelector("polygon").setAttribute("points", area);
}

function showDevices(list, devices, seconds) {
  showCards(list, "device-card", devices, "uri", (card, device) => {
    const loads = recordLoad(card, device.busy_seconds, seconds);
    const badge = card.querySelector(".badge");
    if (!device.healthy) setBadge(badge, "Unhealthy", "bad");
    else if (device.throttled) setBadge(badge, "Throttled", "warn");
    else setBadge(badge, "Healthy", "good");
    showFields(card, {
      uri: device.uri,
      name: device.name,
      load: loads.length ? `${Math.round(100 * loads.at(-1))}%` : "–",
      active: count(device.active),
      queued: count(device.queued),
      succeeded: count(device.succeeded),
      failed: count(device.failed),
      latency: device.latency_p50 === null ? "–" : `${(1000 * device.latency_p50).toFixed(1)} ms`,
      temperature: device.temperature === null ? "–" : `${Math.round(device.temperature)} °C`,
      uploads: count(device.parameter_uploads),
      resets: count(device.resets),
    });
    showChart(card, loads);
    showDevices(card.querySelector(".members"), device.members ?? [], seconds);
  });
}

function showModels(models) {
  showCards($("models"), "model-card", models, "name", (card, model, index) => {
    const size = `${model.width} × ${model.height}`;
    const about = [model.task, model.head, size, `on ${model.device}`, model.uploaded && "uploaded"];
    showFields(card, {
      name: model.name,
      role: index === 0 && !model.uploaded ? "Default" : "",
      about: about.filter(Boolean).join(" · "),
      requests: count(model.requests),
      failures: count(model.failures),
      pending: count(model.pending),
      detectors: count(model.detectors),
    });
  });
}

// Rebuilds the menu only when the names change, since that closes it if it is open.
function offerModels(names) {
  const menu = $("model");
  const offered = Array.from(menu.options, (option) => option.value);
  if (JSON.stringify(offered) === JSON.stringify(names)) return;
  const chosen = menu.value;
  menu.replaceChildren(...names.map((name) => new Option(name, name, false, name === chosen)));
  menu.disabled = names.length === 0;
  if (menu.value !== chosen) draw();
}

// Polling

function showStatus(status) {
  setBadge($("connection"), "Live", "good");
  setText($("trouble"), "");
  setText($("version"), status.version);
  $("panels").hidden = false;
  $("panels").classList.remove("stale");
  showDevices($("devices"), status.devices, status.seconds);
  showModels(status.models);
  offerModels(status.models.map((model) => model.name));
}

function showTrouble(error) {
  setBadge($("connection"), "Unreachable", "bad");
  setText($("trouble"), `${error.message} Trying again.`);
  $("panels").classList.add("stale");
}

// Shows the form, and resolves once a key is entered.
function askForKey() {
  setBadge($("connection"), "Locked", "warn");
  setText($("trouble"), key ? "The gateway refused that key." : "");
  setKey("");
  $("panels").hidden = true;
  $("unlock").hidden = false;
  $("key").focus();
  return new Promise((resolve) => {
    $("unlock").onsubmit = (event) => {
      event.preventDefault();
      setKey($("key").value.trim());
      setText($("trouble"), "");
      $("unlock").reset();
      $("unlock").hidden = true;
      resolve();
    };
  });
}

async function poll() {
  for (;;) {
    try {
      showStatus(await ask("page/status", STATUS_TIMEOUT_MS));
    } catch (error) {
      histories = new WeakMap();
      if (error.status === 401) {
        await askForKey();
        continue;
      }
      showTrouble(error);
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

// Trying a picture

let picture = null;
let drawing = null; // Aborts the newest request.

function showResult({ source, summary = "", lines = [], refusal = "" }) {
  if (source) $("picture").src = source;
  $("picture").alt = `${picture.name}, with the result drawn on it`;
  $("picture").hidden = !source;
  $("invitation").hidden = Boolean(source);
  $("drop").setAttribute("aria-busy", "false");
  setText($("summary"), summary);
  setText($("refusal"), refusal);
  const item = (line) => Object.assign(document.createElement("li"), { textContent: line });
  $("findings").replaceChildren(...lines.map(item));
}

async function draw() {
  if (!picture) return;
  drawing?.abort();
  drawing = new AbortController();
  const { signal } = drawing;
  const model = $("model").value;
  const threshold = $("threshold");
  if (!model) return showResult({ summary: `${picture.name} is waiting for a model.` });
  if (!threshold.validity.valid) {
    return showResult({ refusal: "The threshold must be a number from 0 to 1." });
  }

  $("drop").setAttribute("aria-busy", "true");
  setText($("refusal"), "");
  setText($("summary"), `Running ${model} on ${picture.name}…`);
  const path = `page/draw?${new URLSearchParams({ model, threshold: threshold.value })}`;
  try {
    const reply = await ask(path, DRAW_TIMEOUT_MS, { method: "POST", body: picture, signal });
    if (signal.aborted) return;
    const { lines, width, height, milliseconds } = reply;
    const found = `${lines.length || "No"} finding${lines.length === 1 ? "" : "s"}`;
    const size = `${width}\u00a0×\u00a0${height}`;
    const summary = `${found} in ${picture.name} (${size}), ${milliseconds.toFixed(1)}\u00a0ms`;
    showResult({ source: reply.picture, summary, lines });
  } catch (error) {
    if (!signal.aborted) showResult({ refusal: `${picture.name}: ${error.message}` });
  }
}

function take(files) {
  if (files.length === 0 || $("panels").hidden) return;
  picture = files[0];
  draw();
}

$("model").addEventListener("change", draw);
$("threshold").addEventListener("change", draw);
$("choose").addEventListener("click", () => $("file").click());
$("file").addEventListener("change", (event) => {
  take(event.target.files);
  event.target.value = ""; // So that the same file can be chosen again.
});
document.addEventListener("paste", (event) => take(event.clipboardData.files));

// The whole page takes a drop, because a near miss would make the browser open the file instead.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
});
document.addEventListener("dragleave", () => document.body.classList.remove("dragging"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  const { files } = event.dataTransfer;
  if (files.length === 0) setText($("refusal"), "That is not a file. Save the picture, then drop it.");
  take(files);
});

poll();
