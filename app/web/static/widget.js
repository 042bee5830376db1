// The widget draws a chain of runs, each a follow-up of the one before.
// The scripts after this one connect it, by defining `connection`.
let runs = [];
let conversation = {}; // Start over replaces it, so that a late answer is known to be stale.
let unsent = null; // The user's wish, until the conversation has more than its `heard` messages.
let busy = false; // A request is on its way, or the conversation is being restored.
let warning = null;
const drawn = new Map();
const isBlocked = () => busy || Boolean(unsent);
const isOutage = (error) => error && (error.status >= 500 || ["TypeError", "TimeoutError"].includes(error.name));

// The public is shown the shop's words, and never a server's own explanation. A 422 says what is
// wrong with the user's own words or fields.
function warn(error) {
  warning = error;
  const known = { 404: words.expired, 413: words.too_long }[error?.status];
  const unreachable = isOutage(error) && (config.public || !error.status) && words.offline;
  const internal = config.public && !error?.polite && error?.status !== 422 && words.trouble;
  complain(error && new Error(known || unreachable || internal || error.message));
}

function show(run) {
  if (run.conversation.length > unsent?.heard || (ENDED.includes(run.status) && !busy)) unsent = null;
  runs = [...runs.filter(({ id }) => id !== run.id), run];
  showDraft("");
  draw();
}

function showDraft(text) {
  $("draft").textContent = text;
  $("draft").hidden = !text;
}

// Each entry is a key and the way to make its node.
function* entries() {
  const line = (role, text) => () => el("p", { className: role, dir: "auto" }, text);
  let count = 0;
  for (const run of runs) {
    for (const { role, text, files = [] } of run.conversation.slice(count)) {
      const said = [text, ...files.map(({ name }) => `[${name || "file"}]`)].filter(Boolean).join(" ");
      yield [`${count++} ${said}`, line(role, said)];
    }
    // A form or a button cancels the run that it follows, which is no news to the user.
    const superseded = run.status === "cancelled" && run !== runs.at(-1);
    if (run.consent && run === runs.at(-1)) yield [`${run.id} ${run.consent.id}`, () => consentCard(run)];
    else if (run.notice && !superseded) yield [`${run.id} ${run.notice}`, line("notice", run.notice)];
    if (hasResult(run)) yield [`${run.id} ${run.status}`, () => result(run)];
  }
  if (unsent) yield [`${count} ${unsent.text}`, line("user", unsent.text)];
}

// Nodes stay in place, so focus is kept and a screen reader hears only what is new.
function drawLog() {
  const wanted = new Map(entries());
  for (const [key, node] of drawn) {
    if (!wanted.has(key)) {
      node.remove();
      drawn.delete(key);
    }
  }
  let before = null;
  let grown = false;
  for (const [key, make] of wanted) {
    if (!drawn.has(key)) {
      drawn.set(key, make());
      before ? before.after(drawn.get(key)) : $("log").prepend(drawn.get(key));
      grown = true;
    }
    before = drawn.get(key);
  }
  return grown;
}

function drawStepper(run, progress) {
  const fresh = unsent && (unsent.action || !run?.takes_messages);
  const status = unsent ? "running" : run?.question || run?.consent ? "question" : run?.status;
  const { step, label } = progress ?? (fresh || !run ? { step: 1, label: config.labels[0] } : run);
  const steps = config.labels.length;
  const done = status === "completed" ? steps : step - 1;
  $("stepper").hidden = !status;
  $("stepper").className = status;
  $("count").textContent = `${Math.max(done, step)} ${words.of} ${steps}`;
  $("label").textContent = words[status] || label;
  $("bars").replaceChildren(...config.labels.map((_, place) =>
    el("i", { className: place < done ? "done" : place === done ? "now" : "" })));
  $("stop").hidden = !(connection.cancel && run?.takes_messages && !run.question && !unsent);
}

// The shop may reword a hint, but the message that it sends must be one that the workflow reads.
function drawHints(run) {
  const hint = (text, act) => el("button", { className: "quiet", onclick: act }, text);
  const saying = (text, message) => hint(text, () => say({ message }));
  const hints = config.gifts && run?.status === "completed" && hasResult(run)
    ? [saying(words.cheaper, "Cheaper, please"), saying(words.others, "Something else")] : [];
  if (run?.status === "paused" && run.takes_messages) {
    hints.push(saying(words.retry, "Please try again."));
  } else if (connection.check && run?.takes_messages && !run.question) {
    hints.push(hint(words.check, () => connection.check(run).catch(warn)));
  }
  $("hints").replaceChildren(...(isBlocked() || editing ? [] : hints));
}

function draw() {
  const run = runs.at(-1);
  const begun = Boolean(run) || isBlocked();
  const canAct = !isBlocked() && run?.status !== "running";
  const focused = document.activeElement;
  $("restart").hidden = !begun;
  $("message").placeholder = run?.question ? words.answer_prompt
    : !config.gifts ? (begun ? words.message : words.plain_prompt)
    : begun ? words.change_prompt : words.first_prompt;
  $("message").oninput();
  drawStepper(run);
  drawHints(run);
  drawProfile(run?.profile, begun, canAct);
  const grown = drawLog();
  for (const button of $("log").querySelectorAll("button")) button.disabled = !canAct || Boolean(button.closest(".new"));
  // Whoever pressed a button that has now gone carries on in the message box.
  const lost = focused !== document.body && (focused.disabled || !focused.checkVisibility());
  if (lost && matchMedia("(pointer: fine)").matches) $("message").focus({ preventScroll: true });
  if (grown) scrollToTop([...$("log").querySelectorAll(".user, .consent")].at(-1));
}

// Not scrollIntoView, which would also scroll the shop's page.
function scrollToTop(node) {
  $("main").scrollTop = (node?.offsetTop ?? 0) - 12;
}

// A wish is a `message`, or an `action` with the `text` to show until the server has worded it.
async function say(wish) {
  if (isBlocked()) return;
  const mine = conversation;
  const heard = runs.at(-1)?.conversation.length ?? 0;
  wish = { text: wish.message, heard, seen: seenConsent(runs.at(-1)), ...wish };
  shownConsent = null;
  const wasEditing = editing;
  [unsent, busy, editing] = [heard > wish.heard ? null : wish, true, false];
  warn(null);
  draw();
  try {
    await connection.say(wish, runs.at(-1));
  } catch (error) {
    [unsent, editing] = [null, wasEditing];
    $("message").value ||= wish.message ?? "";
    warn(error);
  }
  if (mine !== conversation) return;
  busy = false;
  draw();
  if (editing) scrollToTop($("profile")); // The correction was refused.
}

function sendMessage() {
  const message = $("message").value.trim();
  if (isBlocked() || !message) return;
  if ([...message].length > config.maxMessage) return warn({ status: 413 });
  $("message").value = "";
  say({ message });
}

// A chat host's sandbox may forbid submitting forms, so the buttons act on their clicks.
$("send").onclick = (event) => {
  event.preventDefault();
  sendMessage();
};
$("message").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) $("send").onclick(event);
};
$("message").oninput = () => ($("send").disabled = isBlocked() || !$("message").value.trim());
$("logo").toggleAttribute("hidden", !config.gifts);
document.body.classList.toggle("public", Boolean(config.public));
