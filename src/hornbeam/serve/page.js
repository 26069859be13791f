// The case lives in the address. Each change goes there first, and the page is drawn from it.

const MOST_LISTED = 40, MOST_TARGETS_LISTED = 200;
const PATIENCE_MS = 120; // The old findings and their answer stay together for so long, against flicker.

const $ = (id) => document.getElementById(id);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[_\s]+/g, " ").toLowerCase();
const network = await (await fetch("api/network")).json();
const variables = network.variables.map((each, index) => (
  { ...each, index, text: folded(`${each.title} ${each.label ?? ""} ${each.name}`) }
));
const byName = new Map(variables.map((each) => [each.name, each]));
const parents = new Set(variables.flatMap((each) => each.parents));
const visibility = (each) => (each.role === "observation" ? 2 : each.role || parents.has(each.name) ? 0 : 1);
const likelySeen = variables.toSorted((one, other) => visibility(other) - visibility(one));

let asking = null; // the request under way
let answered = null; // the case whose answer the page holds

function readCase() {
  const fields = new URLSearchParams(location.hash.slice(1));
  return {
    evidence: new Map([...fields].filter(([key]) => key.startsWith("e.")).map(([key, state]) => [key.slice(2), state])),
    targets: fields.has("t") ? fields.getAll("t").filter(Boolean) : null,
    replace: fields.get("r"),
  };
}

function change(edit) {
  const now = readCase(), fields = new URLSearchParams();
  edit(now);
  for (const [name, state] of now.evidence) fields.append(`e.${name}`, state);
  for (const name of now.targets?.length === 0 ? [""] : now.targets ?? []) fields.append("t", name);
  if (now.replace && now.evidence.size) fields.append("r", now.replace);
  history.pushState({ canUndo: true }, "", `#${fields}`);
  update();
}

function ask(path, { evidence, ...others }, signal) {
  const body = JSON.stringify({ evidence: Object.fromEntries(evidence), ...others });
  return fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
}

function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function inWords(name, state) {
  const variable = byName.get(name);
  return `${variable?.title ?? name}=${variable?.states_in_words[variable.states.indexOf(state)] ?? state}`;
}

function clearButton(name, text) {
  return element("button", { "data-clear": name, "aria-label": `Clear ${byName.get(name)?.title ?? name}` }, text);
}

function variableRow(name, evidence) {
  const variable = byName.get(name) ?? { title: name, states_in_words: [] }; // A bookmark may be of another network.
  const line = element("div", { class: "line" }, element("span", { class: "name", title: name }, variable.title));
  const states = variable.states_in_words.map((words, state) => element("button", {
    "data-variable": variable.index, "data-state": state, "aria-pressed": evidence.get(name) === variable.states[state],
  }, words));
  return element("li", { role: "group", "aria-label": variable.title }, line, element("div", { class: "states" }, ...states));
}

function matching(candidates, query) {
  const words = folded(query).split(" ").filter(Boolean), start = words.join(" ");
  const rank = (each) => Math.max(...[each.title, each.name].map(folded).map((text) => (text === start) + text.startsWith(start)));
  const found = candidates.filter((each) => words.every((word) => each.text.includes(word)));
  return words.length ? found.sort((one, other) => rank(other) - rank(one)) : found;
}

function unlisted(found, most) {
  return found.length > most ? `And ${found.length - most} more. Type to narrow them.` : found.length ? "" : "No variable matches.";
}

function drawMatches() {
  const { evidence } = readCase(), query = $("search").value;
  const found = matching(likelySeen, query).filter((each) => query.trim() || !evidence.has(each.name));
  $("matches").replaceChildren(...found.slice(0, MOST_LISTED).map((each) => variableRow(each.name, evidence)));
  $("count").textContent = unlisted(found, MOST_LISTED);
}

function drawTargets() {
  const chosen = new Set(readCase().targets ?? network.targets), usual = new Set(network.targets);
  $("n-targets").textContent = chosen.size;
  if (!$("causes").open) return;
  const found = matching(variables.toSorted((a, b) => usual.has(b.name) - usual.has(a.name)), $("target-search").value);
  $("targets").replaceChildren(...found.slice(0, MOST_TARGETS_LISTED).map((each) => {
    const box = element("input", { type: "checkbox", "data-target": each.index });
    box.checked = chosen.has(each.name);
    return element("li", {}, element("label", {}, box, each.title));
  }));
  $("target-count").textContent = unlisted(found, MOST_TARGETS_LISTED);
}

function drawCase({ evidence, targets }, conflict = []) {
  $("observed").hidden = !evidence.size;
  $("findings").replaceChildren(...[...evidence.keys()].map((name) => {
    const row = variableRow(name, evidence), clear = clearButton(name, "Clear");
    clear.className = "link";
    row.firstChild.append(clear);
    row.classList.toggle("conflicts", conflict.includes(name));
    return row;
  }));
  $("undo").disabled = !history.state?.canUndo;
  $("clear").disabled = !evidence.size && !targets;
  $("report").disabled = $("case").disabled = !evidence.size;
  drawMatches();
  drawTargets();
}

function showProblem({ error, conflict }, { evidence }) {
  const text = conflict ? `The network says that ${conflict.length > 1 ? "these findings cannot all" : "this finding cannot"} hold. Clear one, or undo.` : error;
  const buttons = (conflict ?? []).map((name) => clearButton(name, `${inWords(name, evidence.get(name))} \u00d7`));
  $("problem").replaceChildren(element("p", {}, text), element("div", { class: "states" }, ...buttons));
  $("problem").hidden = false;
}

// Redrawing replaces the buttons, and a keyboard must not lose its place.
function keepingFocus(draw) {
  const old = document.activeElement, home = old.parentElement?.closest("[id]")?.id;
  const same = Object.entries(old.dataset).map(([key, value]) => `[data-${key}="${CSS.escape(value)}"]`).join("");
  draw();
  if (old.isConnected) return;
  const next = home === "matches" ? null : (same && $(home)?.querySelector(same)) || $(home)?.querySelector("button");
  (next?.checkVisibility() ? next : $("search")).focus({ preventScroll: true });
}

async function update() {
  asking?.abort();
  const request = (asking = new AbortController()), now = readCase();
  document.body.ariaBusy = true;
  const waiting = setTimeout(() => request.signal.aborted || keepingFocus(() => {
    drawCase(now);
    $("answer").hidden = $("earlier").hidden = $("problem").hidden = true;
    $("progress").hidden = false;
  }), PATIENCE_MS);
  let reply;
  try {
    reply = await (await ask("answer", now, request.signal)).json();
  } catch {
    reply = { error: "The server does not answer. Is hornbeam serve still running?" };
  }
  clearTimeout(waiting);
  if (request.signal.aborted) return;
  keepingFocus(() => {
    drawCase(now, reply.conflict);
    if (reply.error) {
      showProblem(reply, now);
      const earlier = [...(answered?.evidence ?? [])].map((pair) => inWords(...pair)).join(", ");
      $("earlier").textContent = `Below is the last answer, which was for ${earlier || "no findings"}.`;
    } else {
      answered = now;
      $("answer").innerHTML = reply.html;
      $("spoken").textContent = $("answer").querySelector("p").textContent;
    }
    $("problem").hidden = !reply.error;
    $("earlier").hidden = !(reply.error && answered);
    $("answer").inert = Boolean(reply.error);
    $("answer").hidden = false;
    $("progress").hidden = true;
  });
  document.body.ariaBusy = false;
}

async function download(button, path, name, fields) {
  const text = button.textContent;
  button.textContent = "Preparing\u2026";
  try {
    const response = await ask(path, fields);
    if (!response.ok) return showProblem(await response.json(), fields);
    const address = URL.createObjectURL(await response.blob());
    element("a", { href: address, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(address), 60_000);
  } catch {
    showProblem({ error: "The server does not answer. Is hornbeam serve still running?" }, fields);
  } finally {
    button.textContent = text;
  }
}

const undo = () => history.state?.canUndo && history.back();
const actions = {
  undo,
  clear: () => change((now) => Object.assign(now, { evidence: new Map(), targets: null })),
  "no-targets": () => change((now) => (now.targets = [])),
  "usual-targets": () => change((now) => (now.targets = null)),
  report: (button) => download(button, "api/report", "report.html", { ...readCase(), replace: undefined }),
  case: (button) => download(button, "api/case", "case.csv", { evidence: readCase().evidence }),
};

document.addEventListener("click", (event) => {
  const control = event.target.closest("button, input[data-target]");
  if (!control || control.textContent === "Preparing\u2026") return;
  const { variable, state, clear, replace, target } = control.dataset;
  if (variable) {
    const { name, states } = variables[variable];
    if (control.closest("#matches")) $("search").value = "";
    change(({ evidence }) => (control.ariaPressed === "true" ? evidence.delete(name) : evidence.set(name, states[state])));
  } else if (clear !== undefined) {
    change(({ evidence }) => evidence.delete(clear));
  } else if (replace) {
    change((now) => (now.replace = control.ariaExpanded === "true" ? null : variables[replace].name));
  } else if (target) {
    change((now) => {
      const others = (now.targets ?? network.targets).filter((name) => name !== variables[target].name);
      now.targets = control.checked ? [...others, variables[target].name] : others;
    });
  } else {
    actions[control.id](control);
  }
});

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input[type=search]"), row = event.target.closest(".variables li");
  const next = {
    "/": !isTyping && $("search"),
    Enter: event.target === $("search") && $("matches").querySelector("button"),
    ArrowDown: (event.target === $("search") ? $("matches") : row?.nextElementSibling)?.querySelector(".states button"),
    ArrowUp: row && (row.previousElementSibling?.querySelector(".states button") ?? (row.closest("#matches") && $("search"))),
    ArrowRight: row && event.target.nextElementSibling,
    ArrowLeft: row && event.target.previousElementSibling,
  }[event.key];
  if (event.ctrlKey || event.metaKey) {
    if (event.key !== "z" || (isTyping && event.target.value)) return;
    undo();
  } else if (next && !event.altKey) {
    next.focus();
  } else {
    return;
  }
  event.preventDefault();
});

$("skip").addEventListener("click", (event) => {
  event.preventDefault(); // The address holds the case.
  $("answer").focus();
});
$("search").addEventListener("input", drawMatches);
$("target-search").addEventListener("input", drawTargets);
$("causes").addEventListener("toggle", drawTargets);
addEventListener("popstate", update);

$("source").textContent = `${network.file}, ${variables.length.toLocaleString("en")} variables`;
document.title = `${network.file}: Hornbeam`;
update();
