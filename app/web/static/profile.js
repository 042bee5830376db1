// The profile: a form to begin with, then a line on what was understood, and the form to correct it.
// The form sends fields, so nothing in them is read as a sentence.
let editing = false;
let filledIn = {}; // What the form began with. Only the fields that differ are sent.
const inputs = [...$("profile").querySelectorAll("[name]")];
const regions = new Intl.DisplayNames(undefined, { type: "region", fallback: "none" });
const isList = (input) => "list" in input.dataset;

function valueOf(input) {
  const text = input.value.trim();
  if (isList(input)) return text.split(/[,;，、]/).map((part) => part.trim()).filter(Boolean);
  return text === "" ? null : input.type === "number" ? Number(text) : text;
}

function facts(profile) {
  const { age, interests, avoid, occasion, colour, budget, lowest_price, currency, needed_by, country } = profile;
  const price = (amount) => (currency ? money(amount, currency) : amount);
  const day = (text) => new Date(text).toLocaleDateString(undefined, { dateStyle: "medium", timeZone: "UTC" });
  return [
    profile.recipient ?? profile.relationship,
    age != null && `${words.age} ${age}`,
    interests?.join(", "),
    avoid?.length && `${words.without} ${avoid.join(", ")}`,
    occasion,
    colour,
    budget && `${words.budget} ${[lowest_price, budget].filter(Boolean).map(price).join(" – ")}`,
    needed_by && `${words.needed_by} ${day(needed_by)}`,
    country && (regions.of(country) ?? country),
  ].filter(Boolean);
}

function drawProfile(profile, begun, canAct) {
  const known = profile ? facts(profile) : [];
  editing &&= begun;
  $("profile").hidden = !config.gifts || (begun && !editing);
  $("profile").classList.toggle("editing", editing);
  $("find").textContent = editing ? words.save : words.find;
  $("understood").hidden = editing || !known.length;
  $("facts").textContent = known.join(" · ");
  $("edit").disabled = !canAct;
  checkProfile();
}

// When correcting, a field may be left empty: the workflow then asks for it if it must.
function checkProfile() {
  for (const input of inputs) input.required = !editing && "needed" in input.dataset;
  const missing = inputs.filter((input) => !input.validity.valid).map(({ name }) => words[`missing_${name}`] ?? words[name]);
  $("find").disabled = missing.length > 0;
  $("missing").textContent = missing.length ? `${words.missing} ${missing.join(", ")}.` : "";
}

function resetProfile() {
  [editing, filledIn] = [false, {}];
  $("profile").reset();
}

// The browser names every country, and also some former countries and groups of them.
function countries() {
  const letters = [..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];
  return letters.flatMap((first) => letters.map((second) => first + second))
    .filter((code) => regions.of(code) && new Intl.Locale(`und-${code}`).region === code)
    .filter((code) => !["EU", "EZ", "QO", "UN", "XA", "XB", "ZZ"].includes(code))
    .map((code) => new Option(regions.of(code), code))
    .sort((a, b) => a.text.localeCompare(b.text));
}

$("edit").onclick = () => {
  const { profile } = runs.at(-1);
  const shown = { ...profile, recipient: profile.recipient ?? profile.relationship };
  $("country").replaceChildren(new Option(""), ...countries());
  for (const input of inputs) input.value = [shown[input.name] ?? ""].flat().join(", ");
  filledIn = Object.fromEntries(inputs.map(({ name, value }) => [name, value]));
  editing = true;
  draw();
  inputs[0].focus({ preventScroll: true });
  scrollToTop($("profile"));
};
$("leave").onclick = () => {
  resetProfile();
  draw();
};
$("find").onclick = (event) => {
  event.preventDefault();
  const given = inputs.filter(({ name, value }) => value !== ((editing && filledIn[name]) || ""));
  if (!given.length) return $("leave").onclick();
  const fields = Object.fromEntries(given.map((input) => [input.name, valueOf(input)]));
  say({ action: { type: "profile", fields }, text: facts(fields).join(" · ") || words.save });
};
$("profile").oninput = checkProfile;
