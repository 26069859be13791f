// Clicks and keys change the case, and the server's answer to each case is drawn.

import { readCase, writeCase } from "./case.js";
import {
  $, clearButton, drawFindings, drawMatches, drawTargets, element, inWords, markObserved, markTargets, network, setTabStop,
  usualTargets, variables,
} from "./lists.js";
import { steadily } from "./steady.js";

const PATIENCE_MS = 120; // A quicker answer is not announced as slow, against flicker.
const STOPPED = {
  error: "The server has stopped, or was started again. Your case is safe in this tab's address. To get it back, "
    + "open the address that hornbeam serve prints, and paste this tab's address into the search box there.",
  hasStopped: true,
};

let asking = null; // the request under way
let answered = null; // the case whose answer the page holds

function change(edit) {
  const now = readCase();
  edit(now);
  writeCase(now);
  update();
}

// Gives what `read` takes from the response, or else the refusal.
async function ask(path, { evidence, run, ...others }, read, signal) {
  const body = JSON.stringify({ evidence: Object.fromEntries(evidence), ...(run ?? others) });
  try {
    const response = await fetch(path, { method: "POST", headers: { "Content-Type": "application/json" }, body, signal });
    return response.status === 403 ? STOPPED : response.ok ? await read(response) : await response.json();
  } catch {
    return STOPPED;
  }
}

function drawCase({ evidence, targets, run }, conflict) {
  // A repair outdates the diagnosis, and a later finding would pass for an earlier one. So a run has the page to itself.
  document.body.classList.toggle("running", Boolean(run));
  $("leave").hidden = !run;
  $("case").hidden = Boolean(run);
  drawFindings(evidence, conflict);
  markTargets(targets);
  $("undo").ariaDisabled = !history.state?.canUndo; // A button that was truly disabled would lose the focus.
  $("clear").ariaDisabled = !evidence.size && !targets;
  $("report").ariaDisabled = $("case").ariaDisabled = !evidence.size;
}

function showProblem({ error, conflict, hasStopped }, { evidence }) {
  const text = conflict?.length ? `The network says that ${conflict.length > 1 ? "these findings cannot all" : "this finding cannot"} hold. Clear one, or undo.` : error;
  const buttons = (conflict ?? []).map((name) => clearButton(name, `${inWords(name, evidence.get(name))} \u00d7`));
  if (hasStopped) buttons.push(element("button", { id: "copy" }, "Copy this tab's address"));
  $("problem").replaceChildren(element("p", {}, text), element("div", { class: "states" }, ...buttons));
  $("problem").hidden = false;
}

function drawReply(reply, now) {
  drawCase(now, reply.conflict);
  if (reply.error || !now.run) $("plan").replaceChildren();
  if (reply.error) {
    showProblem(reply, now);
    const earlier = [...(answered?.evidence ?? [])].map((pair) => inWords(...pair)).join(", ");
    $("earlier").textContent = `Below is the last answer, which was for ${earlier || "no findings"}.`;
  } else {
    if (!now.run) answered = now;
    const parts = Object.assign(element("template"), { innerHTML: reply.html }).content;
    for (const part of parts.children) $(part.id).replaceChildren(...part.childNodes);
    $("spoken").textContent = $(now.run ? "plan" : "answer").querySelector("p").textContent;
    $("problem").hidden = true;
  }
  $("earlier").hidden = !(reply.error && answered && !now.run);
  $("progress").hidden = true;
}

async function update() {
  asking?.abort();
  const request = (asking = new AbortController()), now = readCase();
  document.body.ariaBusy = true;
  steadily(() => drawCase(now));
  markObserved(now.evidence);
  const waiting = setTimeout(() => request.signal.aborted || ($("progress").hidden = false), PATIENCE_MS);
  const reply = await ask(now.run ? "step" : "answer", now, (response) => response.json(), request.signal);
  clearTimeout(waiting);
  if (request.signal.aborted) return;
  steadily(() => drawReply(reply, now));
  markObserved(now.evidence);
  document.body.ariaBusy = false;
  if (now.run && !$("plan").contains(document.activeElement) && !document.activeElement.closest("nav")) $("plan").focus({ preventScroll: true });
  if (!$("outlook")) return;
  const outlook = await ask("outlook", now, (response) => response.json(), request.signal);
  if (!request.signal.aborted) $("outlook").textContent = outlook.text ?? outlook.error;
}

async function download(button, path, name, fields) {
  button.ariaBusy = true;
  const reply = await ask(path, fields, async (response) => ({ file: await response.blob() }));
  button.ariaBusy = false;
  if (reply.error) return showProblem(reply, fields);
  const address = URL.createObjectURL(reply.file);
  element("a", { href: address, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(address), 60_000);
}

const undo = () => history.state?.canUndo && history.back();
const focusChecks = () => ($("plan").querySelector("button") ?? $("tests").querySelector("li:not(.earlier) button") ?? $("tests")).focus();
const actions = {
  undo,
  clear: () => change((now) => Object.assign(now, { evidence: new Map(), targets: null, run: null })),
  leave: () => change((now) => (now.run = null)),
  "no-targets": () => change((now) => (now.targets = [])),
  "usual-targets": () => change((now) => (now.targets = null)),
  "to-answer": () => $(readCase().run ? "plan" : "answer").focus(),
  "to-checks": focusChecks,
  reopen: (button) => change((now) => Object.assign(now, readCase(button.dataset.address))),
  copy: (button) => navigator.clipboard.writeText(location.href).then(() => (button.textContent = "Copied")),
  report(button) {
    if (readCase().run) return download(button, "api/plan-report", "plan.html", readCase());
    const open = [...document.querySelectorAll("[data-replace][aria-expanded=true]")];
    download(button, "api/report", "report.html", { ...readCase(), replace: open.map((each) => variables[each.dataset.replace].name) });
  },
  case: (button) => download(button, "api/case", "case.csv", { ...readCase(), replace: undefined }),
};

const toggled = (names, name, isOn) => [...names.filter((each) => each !== name), ...(isOn ? [name] : [])];

document.addEventListener("click", (event) => {
  const control = event.target.closest("button, input[data-target]");
  if (!control || control.ariaDisabled === "true" || control.ariaBusy === "true") return;
  // A double click means what one click does. Only Undo is worth repeating so fast, and a box shows what it did.
  if (event.detail > 1 && control.matches("button:not(#undo)")) return;
  const { variable, state, clear, replace, target, problem, done } = control.dataset;
  if (control.closest("#matches")) {
    $("search").value = ""; // The matches stay until the next search.
    if (!event.detail) $("search").focus(); // It was a key, and the next finding will be typed.
  }
  if (variable) {
    const { name, states } = variables[variable];
    change(({ evidence }) => (evidence.get(name) === states[state] ? evidence.delete(name) : evidence.set(name, states[state])));
  } else if (clear !== undefined) {
    change(({ evidence }) => evidence.delete(clear));
  } else if (replace) {
    change((now) => (now.replace = toggled(now.replace, variables[replace].name, control.ariaExpanded !== "true")));
  } else if (problem) {
    change((now) => (now.run = { problem: { [variables[problem].name]: JSON.parse(control.dataset.states) }, history: [] }));
  } else if (done) {
    // A second click, before the next step is shown, must not pass for that step's result.
    if (readCase().run?.history.length === Number(control.dataset.step)) change(({ run }) => run.history.push(JSON.parse(done)));
  } else if (target) {
    const targets = toggled(readCase().targets ?? usualTargets, variables[target].name, control.checked);
    change((now) => (now.targets = targets.length || !network.guesses_causes ? targets : null));
  } else {
    actions[control.id](control);
  }
});

// Where a key leads from a search box or from a row of a list, if anywhere.
function destination(key, from) {
  const searches = { matches: $("search"), targets: $("target-search") }, first = (row) => row?.querySelector(".states button, input") ?? row?.querySelector("button");
  const searched = Object.keys(searches).find((list) => searches[list] === from);
  if (searched) return ["Enter", "ArrowDown"].includes(key) && ($(searched).querySelector("[tabindex='0']") ?? first($(searched)));
  const row = from.closest(".variables li, #targets li"), controls = [...(row?.querySelectorAll(".states button") ?? []), ...(row?.querySelectorAll("[data-clear]") ?? [])];
  return {
    "/": $("search"),
    ArrowDown: first(row?.nextElementSibling),
    ArrowUp: first(row?.previousElementSibling) ?? searches[row?.parentElement.id],
    ArrowRight: controls[controls.indexOf(from) + 1],
    ArrowLeft: controls[controls.indexOf(from) - 1],
  }[key];
}

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input[type=search]"), next = destination(event.key, event.target);
  if (event.altKey) return;
  if (event.ctrlKey || event.metaKey) {
    if (event.key !== "z" || (isTyping && event.target.value)) return;
    undo();
  } else if (event.key === "Enter" && event.repeat) {
    // A key that is held down would record one finding after another.
  } else if (event.key === "c" && !isTyping) {
    focusChecks();
  } else if (next) {
    next.focus();
  } else {
    return;
  }
  event.preventDefault();
});

for (const list of ["matches", "findings", "targets"].map($)) list.addEventListener("focusin", (event) => setTabStop(list, event.target));
$("search").addEventListener("input", drawMatches);
$("search").addEventListener("focus", () => {
  $("adding").classList.remove("folded");
  if ($("matches").dataset.query !== $("search").value) drawMatches();
});
$("target-search").addEventListener("input", drawTargets);
$("causes").addEventListener("toggle", drawTargets);
addEventListener("popstate", update);
history.scrollRestoration = "manual";

$("source").textContent = `${network.file}, ${variables.length.toLocaleString("en")} variables`;
document.title = `${network.file}: Hornbeam`;
$(network.guesses_causes ? "no-targets" : "guessed").hidden = true;
$("adding").classList.toggle("folded", readCase().evidence.size > 0);
drawMatches();
update();
