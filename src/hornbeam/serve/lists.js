// The lists at the side of the page: the search's matches, the findings and the possible causes.

import { readCase } from "./case.js";

const MOST_LISTED = 40, MOST_TARGETS_LISTED = 200;

export const $ = (id) => document.getElementById(id);
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").replace(/[_=:\s]+/g, " ").trim().toLowerCase();

export const network = await (await fetch("api/network")).json();
export const variables = network.variables.map((each, index) => ({
  ...each,
  index,
  text: folded(`${each.title} ${each.label ?? ""} ${each.name}`),
  stateTexts: each.states.map((state, position) => [state, each.states_in_words[position]].map(folded)),
}));
// Guessed causes are not ticked: as named targets they would all count, and restate the symptoms.
export const usualTargets = network.guesses_causes ? [] : network.targets;
const byName = new Map(variables.map((each) => [each.name, each]));
const parents = new Set(variables.flatMap((each) => each.parents));
const visibility = (each) => (each.role === "observation" ? 2 : each.role || parents.has(each.name) ? 0 : 1);
const likelySeen = variables.toSorted((one, other) => visibility(other) - visibility(one));

export function element(tag, properties = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

export function inWords(name, state) {
  const variable = byName.get(name);
  return `${variable?.title ?? name}=${variable?.states_in_words[variable.states.indexOf(state)] ?? state}`;
}

export function clearButton(name, text) {
  return element("button", { "data-clear": name, "aria-label": `Clear ${byName.get(name)?.title ?? name}` }, text);
}

function variableRow(name) {
  const variable = byName.get(name) ?? { title: name, states_in_words: [] }; // A bookmark may be of another network.
  const line = element("div", { class: "line" }, element("span", { class: "name", title: name }, variable.title));
  const states = variable.states_in_words.map((words, state) => (
    element("button", { "data-variable": variable.index, "data-state": state }, words)
  ));
  const properties = { role: "group", "aria-label": variable.title, "data-name": name };
  return element("li", properties, line, element("div", { class: "states" }, ...states));
}

// Shows on every state's button, wherever it is, whether that state was observed.
export function markObserved(evidence) {
  for (const button of document.querySelectorAll("button[data-state]")) {
    const { name, states } = variables[button.dataset.variable];
    button.ariaPressed = evidence.get(name) === states[button.dataset.state];
  }
}

// A long list is one stop for the Tab key, and the arrow keys move within it.
export function setTabStop(list, stop = list.querySelector(".states button, button, input")) {
  for (const control of list.querySelectorAll("button, input")) control.tabIndex = control === stop ? 0 : -1;
}

// The position of the state that some words name, or -1. "normal" prefers that state to "abnormal".
// A number names the interval that holds it, unless it is a state's whole name.
function namedState({ stateTexts, intervals }, words) {
  const phrase = words.join(" "), number = Number(phrase);
  if (intervals.length && !Number.isNaN(number) && !stateTexts.flat().includes(phrase)) {
    return intervals.findLast(({ low, high }) => number >= (low ?? -Infinity) && number <= (high ?? Infinity))?.state ?? -1;
  }
  const tests = [(text) => text === phrase, (text) => text.startsWith(phrase), (text) => words.every((word) => text.includes(word))];
  return tests.map((test) => stateTexts.findIndex((texts) => texts.some(test))).find((state) => state >= 0) ?? -1;
}

// How well a query fits a variable, whose name may be followed by one of its states. Null if it does not.
function match(variable, words) {
  const fit = (phrase) => Math.max(
    ...[variable.title, variable.name].map(folded).map((text) => (text === phrase) + text.startsWith(phrase)),
  );
  const splits = words.map((_, n) => [words.slice(0, words.length - n), words.slice(words.length - n)]);
  const inName = (word) => variable.text.includes(word);
  splits.push([words.filter(inName), words.filter((word) => !inName(word))]);
  const fits = splits.flatMap(([ofName, ofState]) => {
    const state = ofState.length ? namedState(variable, ofState) : null;
    return ofName.every(inName) && state !== -1 ? [{ variable, state, rank: ofName.length ? fit(ofName.join(" ")) : -1 }] : [];
  });
  return fits.sort((one, other) => other.rank - one.rank)[0] ?? null;
}

function matching(candidates, query) {
  const words = folded(query).split(" ").filter(Boolean);
  if (!words.length) return candidates.map((variable) => ({ variable, state: null }));
  return candidates.map((each) => match(each, words)).filter(Boolean).sort((one, other) => other.rank - one.rank);
}

function unlisted(found, most) {
  return found.length > most ? `And ${found.length - most} more. Type to narrow them.` : found.length ? "" : "No variable matches.";
}

export function drawMatches() {
  const query = $("search").value, list = $("matches"), earlier = query.includes("#") ? readCase(query).evidence : new Map();
  const found = matching(likelySeen, query);
  if (earlier.size) {
    const findings = [...earlier].map((pair) => inWords(...pair)).join(", ");
    const button = element("button", { id: "reopen", "data-address": query }, `Reopen this case: ${findings}`);
    list.replaceChildren(element("li", {}, element("div", { class: "states" }, button)));
  } else {
    list.replaceChildren(...found.slice(0, MOST_LISTED).map(({ variable }) => variableRow(variable.name)));
    setTabStop(list, list.querySelector(`[data-state="${found[0]?.state ?? 0}"]`));
  }
  $("count").textContent = earlier.size ? "" : unlisted(found, MOST_LISTED);
  list.dataset.query = query;
  list.scrollTop = 0;
  markObserved(readCase().evidence);
}

export function drawTargets() {
  const usual = new Set(network.targets);
  const found = matching(variables.toSorted((a, b) => usual.has(b.name) - usual.has(a.name)), $("target-search").value);
  $("targets").replaceChildren(...found.slice(0, MOST_TARGETS_LISTED).map(({ variable }) => (
    element("li", {}, element("label", {}, element("input", { type: "checkbox", "data-target": variable.index }), variable.title))
  )));
  $("target-count").textContent = unlisted(found, MOST_TARGETS_LISTED);
  $("targets").scrollTop = 0;
  setTabStop($("targets"));
  markTargets(readCase().targets);
}

export function markTargets(targets) {
  const chosen = new Set(targets ?? usualTargets);
  $("n-targets").textContent = !targets && network.guesses_causes ? "guessed" : chosen.size;
  for (const box of $("targets").querySelectorAll("input")) box.checked = chosen.has(variables[box.dataset.target].name);
}

export function drawFindings(evidence, conflict = []) {
  const list = $("findings"), rows = new Map([...list.children].map((row) => [row.dataset.name, row]));
  for (const name of evidence.keys()) {
    if (rows.has(name)) continue;
    const row = variableRow(name), clear = clearButton(name, "Clear");
    clear.className = "link";
    row.firstChild.append(clear);
    rows.set(name, list.appendChild(row));
  }
  // While the user works here or below, a cleared finding keeps its row, so that no other takes its place.
  const isInUse = document.querySelector(":is(#findings, #causes):is(:hover, :focus-within)");
  for (const [name, row] of rows) {
    const isCleared = !evidence.has(name);
    row.classList.toggle("conflicts", conflict.includes(name));
    row.classList.toggle("cleared", isCleared);
    Object.assign(row.querySelector("[data-clear]"), { textContent: isCleared ? "Cleared" : "Clear", ariaDisabled: isCleared });
    if (isCleared && !isInUse) row.remove();
  }
  $("n-findings").textContent = evidence.size;
  $("observed").hidden = !list.children.length;
  if (!list.contains(document.activeElement)) setTabStop(list);
}
