// Every label is set as textContent, never as markup.
const POLL_MS = 400, RETRY_MS = 2000, MESSAGE_MS = 7000, QUIETEST_DB = -80;
const COLOURS = [[10, 13, 36], [26, 62, 110], [18, 148, 158], [160, 220, 120], [255, 250, 200]];
const $ = (id) => document.getElementById(id);
const sentence = (text) => text[0].toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
const count = (number, noun) => `${number} ${noun}${number === 1 ? "" : "s"}`;
const rows = new Map(); // the timeline's, by moment; they are kept, so that keyboard focus stays
let lastColumn = 0, revision = null, messageTimer;

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text; // or a screen reader says it again
}

async function api(path, body) {
  const response = await fetch(`api/${path}`, {
    method: body ? "POST" : "GET",
    headers: { "X-Edge-Cl": localStorage.token ?? "page", "Content-Type": "application/json" },
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(body ? 60000 : 5000),
  });
  const answer = await response.json();
  if (!response.ok) throw Object.assign(new Error(answer.message), { status: response.status });
  return answer;
}

function tell(text, failed = false) {
  $("message").textContent = text && sentence(text);
  $("message").classList.toggle("bad", failed);
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => $("message").replaceChildren(), MESSAGE_MS);
}

async function change(path, body = {}) {
  try {
    tell((await api(path, body)).message);
    await showLearned();
  } catch (error) {
    tell(error.status ? error.message : "the listener does not answer", true);
  }
}

function agreed(dialog) {
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((done) => dialog.addEventListener("close", () => done(dialog.returnValue === "yes"), { once: true }));
}

function showHealth(state, ...problems) {
  const text = problems.filter(Boolean).map(sentence).join("\n");
  setText($("health"), state);
  $("health").classList.toggle("bad", state !== "Listening");
  $("trouble").hidden = !text;
  setText($("trouble"), text);
}

function showColumns(columns) {
  const canvas = $("spectrogram"), context = canvas.getContext("2d");
  if (!columns.length) return;
  const image = context.createImageData(columns.length, canvas.height);
  columns.forEach((column, x) => column.forEach((value, band) => {
    const place = (value / 100) * (COLOURS.length - 1), below = Math.floor(place);
    const colour = COLOURS[below].map((part, i) => part + (COLOURS[below + 1][i] - part) * (place - below));
    image.data.set([...colour, 255], 4 * ((canvas.height - 1 - band) * columns.length + x));
  }));
  context.drawImage(canvas, -columns.length, 0);
  context.putImageData(image, canvas.width - columns.length, 0);
}

function showLevels({ level_db = QUIETEST_DB, scores }) {
  $("level").value = $("recording-level").value = level_db - QUIETEST_DB;
  setText($("level-text"), level_db <= -120 ? "silent" : `${level_db.toFixed(0)} dBFS`);
  const guesses = Object.entries(scores).sort((a, b) => b[1] - a[1]);
  [...$("guesses").children].forEach(({ children: [name, bar, figure] }, index) => {
    const [label, score] = guesses[index] ?? ["No guess", 0];
    setText(name, label);
    name.className = score ? "" : "hint";
    bar.value = score;
    setText(figure, score ? `${Math.round(100 * score)}%` : "");
  });
}

function newRow(moment) {
  const row = $("moment").content.firstElementChild.cloneNode(true), [name, ignore] = row.querySelectorAll("button");
  row.querySelector("strong").textContent = moment.label ?? "Unrecognised sound";
  row.classList.toggle("unknown", !moment.label);
  row.querySelector(".what").id = `moment-${moment.number}`;
  for (const button of [name, ignore]) button.setAttribute("aria-describedby", `moment-${moment.number}`);
  ignore.onclick = () => change("ignore", { moment: moment.number });
  name.onclick = async () => {
    $("naming-name").value = "";
    if (await agreed($("naming"))) change("name", { moment: moment.number, name: $("naming-name").value });
  };
  return row;
}

function showMoments(moments) {
  const current = new Set(moments.map((moment) => moment.when + moment.number));
  for (const [key, row] of rows) if (!current.has(key)) rows.delete(key) && row.remove();
  for (const moment of moments.toReversed()) {
    const key = moment.when + moment.number, when = new Date(moment.when);
    if (!rows.has(key)) $("timeline").prepend(rows.set(key, newRow(moment)).get(key));
    const clock = when.toDateString() === new Date().toDateString() ? when.toLocaleTimeString() : when.toLocaleString();
    const facts = [clock, moment.label && `${Math.round(100 * moment.score)}% sure`, moment.learned];
    setText(rows.get(key).querySelector(".hint"), facts.filter(Boolean).join(" · "));
  }
  $("no-moments").hidden = moments.length > 0;
}

async function showLearned() {
  const learned = await api("learned");
  const entries = [
    ...Object.entries(learned.taught).map(([name, examples]) => [name, `Sound · ${count(examples, "example")}`]),
    ...Object.entries(learned.ignored).map(([name, examples]) => [name, `Ignored · ${count(examples, "example")}`]),
    ...Object.entries(learned.domains).map(([name, place]) => [name, `Room · ${Math.round(place.background_s)} s of noise`]),
  ];
  $("learned").replaceChildren(...entries.map(([name, kind]) => {
    const row = $("entry").content.firstElementChild.cloneNode(true), button = row.querySelector("button");
    row.querySelector("strong").textContent = name;
    row.querySelector(".hint").textContent = kind;
    button.ariaLabel = `Forget ${name}`;
    button.onclick = async () => {
      $("forgetting-name").textContent = name;
      if (await agreed($("forgetting"))) change("forget", { name });
    };
    return row;
  }));
  $("nothing-learned").hidden = entries.length > 0;
  $("undo").hidden = !learned.undo.length;
  $("undo").textContent = `Undo: ${learned.undo[0]}`;
  $("labels").replaceChildren(...learned.labels.map((label) => new Option(label, label)));
}

function showRecording(recording) {
  if (recording?.running && !$("recording").open) $("recording").showModal();
  if (!recording || !$("recording").open) return;
  setText($("recording-title"), recording.title);
  setText($("cue"), sentence(recording.cue));
  $("cue").className = recording.step === "recording" ? "go" : recording.failed ? "bad" : "";
  $("recorded").value = recording.running ? 1 - recording.done : 0;
  setText($("left"), recording.step ? `${Math.ceil(recording.left_s)} s` : "");
  setText($("stop"), recording.running ? "Cancel" : "Close");
  $("stop").dataset.running = recording.running;
}

async function poll() {
  let wait = POLL_MS;
  try {
    if (!document.hidden) {
      const now = await api(`now?after=${lastColumn}`);
      const behind = now.dropped_s ? `the listener fell behind, and has dropped ${now.dropped_s.toFixed(0)} s of audio` : "";
      const warnings = now.warnings ?? [];
      showHealth(now.trouble ? "Not hearing" : warnings.length ? "Needs attention" : "Listening", now.trouble ?? behind, ...warnings);
      setText($("device"), now.device ?? "");
      showColumns(now.columns);
      showLevels(now);
      showMoments(now.moments);
      showRecording(now.recording);
      if (now.revision !== revision) await showLearned();
      [lastColumn, revision] = [now.last_column, now.revision];
    }
  } catch (error) {
    revision = null;
    if (error.status === 401) {
      showHealth("Locked", $("token").value && "that token was wrong");
      if (await agreed($("login"))) localStorage.token = $("token").value;
    } else {
      showHealth("Offline", error.status ? error.message : "the listener does not answer, so nothing is being heard");
      wait = RETRY_MS;
    }
  }
  setTimeout(poll, wait);
}

for (const form of [$("teach"), $("enrol")]) {
  form.onsubmit = (event) => {
    event.preventDefault();
    change(form.id, { name: new FormData(form).get("name") });
    form.reset();
  };
}
$("undo").onclick = () => change("undo");
$("stop").onclick = () => ($("stop").dataset.running === "true" ? change("cancel") : $("recording").close());
$("recording").oncancel = () => change("cancel");
poll();
