// The case lives in the address, after the #. Each change goes there first, and the page is drawn from it.

export function readCase(address = location.hash) {
  const fields = new URLSearchParams(address.slice(address.indexOf("#") + 1).trim());
  return {
    evidence: new Map([...fields].filter(([key]) => key.startsWith("e.")).map(([key, state]) => [key.slice(2), state])),
    targets: fields.has("t") ? fields.getAll("t").filter(Boolean) : null,
    replace: fields.getAll("r"),
  };
}

export function writeCase({ evidence, targets, replace }) {
  const fields = new URLSearchParams();
  for (const [name, state] of evidence) fields.append(`e.${name}`, state);
  for (const name of targets?.length === 0 ? [""] : targets ?? []) fields.append("t", name);
  for (const name of evidence.size ? replace : []) fields.append("r", name);
  history.pushState({ canUndo: true }, "", `#${fields}`);
}
