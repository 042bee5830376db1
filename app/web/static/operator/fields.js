// Values as a table to read, or as a form to change. The server describes them: see forms.py.

// A mark that reorders text could make a call read as another to whoever approves it.
const inOrder = (text) => text.replace(/[\u202a-\u202e\u2066-\u2069]/g, "\ufffd");
const labelled = (text, input, hint) => el("label", {}, text, input, hint && el("span", { className: "soft" }, hint));
const folded = (title, ...parts) => el("details", {}, el("summary", {}, title), parts);

// Pairs of a name and a text.
const table = (pairs) => el("dl", {},
  pairs.flatMap(([name, text]) => [el("dt", {}, inOrder(name)), el("dd", {}, inOrder(text))]));
const valuesOf = (fields) => fields.filter(({ value }) => value).map(({ name, value }) => [name, value]);

// Numbers keep every digit, in the browsers that can do that.
const parseJSON = (text) => JSON.parse(text, (_, value, found) =>
  (typeof value === "number" && found ? JSON.rawJSON(found.source) : value));

// An input, with functions that give what is in it and what that means.
function control({ name, kind, value, hidden, nullable, choices }) {
  const present = hidden ? "" : value;
  if (kind === "boolean") {
    const input = el("input", { type: "checkbox", checked: present === "true" });
    return { input, text: () => String(input.checked), parse: () => input.checked };
  }
  if (kind === "choice") {
    const words = (json) => (json.startsWith('"') ? JSON.parse(json) : json);
    const options = [...new Set([present, ...choices])];
    const input = el("select", {}, options.map((json) => el("option", { value: json }, words(json))));
    return { input, text: () => input.value, parse: () => parseJSON(input.value) };
  }
  const shown = present === "null" ? "" : kind === "text" && present.startsWith('"') ? JSON.parse(present) : present;
  // Not type="number", which the mouse wheel changes.
  const input = el(kind === "json" || shown.includes("\n") ? "textarea" : "input", {
    value: shown,
    className: kind,
    inputMode: kind === "number" ? "decimal" : "text",
    placeholder: hidden ? "Secret. Type a whole new value to replace it" : "",
  });
  const parse = () => {
    if (nullable && !input.value.trim()) return null;
    if (kind === "text") return input.value;
    try {
      if (kind === "json" || typeof JSON.parse(input.value) === "number") return parseJSON(input.value);
    } catch { /* It is named below. */ }
    throw new Error(`${name} must be ${kind === "json" ? "JSON" : "a number, such as 12.5"}.`);
  };
  return { input, text: () => input.value, parse };
}

// Only what was changed is sent, so that nothing else is overwritten with an old or masked value.
function form(fields) {
  const all = fields.map((field) => ({ ...field, ...control(field) })).map((each) => ({ ...each, was: each.text() }));
  const changed = () => all.filter(({ text, was }) => text() !== was);
  const brief = ({ name, text, hidden }) => (hidden || text().length > 30 ? `a new ${name}` : `${name} = ${text() || "nothing"}`);
  return {
    node: el("div", { className: "fields" }, all.map(({ name, input, description }) => labelled(name, input, description))),
    changes: () => (changed().length ? Object.fromEntries(changed().map(({ name, parse }) => [name, parse()])) : null),
    // For a button, as in " with amount = 40". It is empty if nothing was changed.
    phrase: () => (changed().length ? ` with ${inOrder(changed().map(brief).join(", "))}` : ""),
  };
}
