// The widget draws a chain of runs, each a follow-up of the one before.
// The script after this one connects it, by defining `connection`.
let runs = [];
let unsent = ""; // The user's words, until the run's conversation has them.
const drawn = new Map();
const ENDINGS = {
  completed: "Done", gave_up: "Ended without a full result", paused: "Paused",
  failed: "Failed", cancelled: "Stopped", waiting: "Waiting",
};

function show(run) {
  const last = runs.at(-1);
  const heard = run.conversation.length > (last?.conversation.length ?? 0);
  if (heard || ENDED.includes(run.status)) unsent = "";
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
      const words = [text, ...files.map(({ name }) => `[${name || "file"}]`)].filter(Boolean).join(" ");
      yield [`${count++} ${words}`, line(role, words)];
    }
    if (run.notice) yield [`${run.id} ${run.notice}`, line("notice", run.notice)];
    if (run.output !== null || run.partial) yield [`${run.id} ${run.status}`, () => result(run)];
  }
  if (unsent) yield [`${count} ${unsent}`, line("user", unsent)];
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
  const fresh = unsent && !run?.takes_messages;
  const status = unsent ? "running" : run?.status;
  const { step, label } = progress ?? (fresh || !run ? { step: 1, label: config.labels[0] } : run);
  const steps = config.labels.length;
  const done = status === "completed" ? steps : step - 1;
  const resting = run?.question ? "Waiting for your answer" : ENDINGS[status];
  $("stepper").hidden = !status;
  $("stepper").className = status;
  $("count").textContent = `${Math.max(done, step)} of ${steps}`;
  $("label").textContent = status === "running" ? label : resting;
  $("bars").replaceChildren(...config.labels.map((_, place) =>
    el("i", { className: place < done ? "done" : place === done ? "now" : "" })));
  $("stop").hidden = !(connection.cancel && run?.takes_messages && !run.question && !unsent);
}

function drawHints(run) {
  const hint = (text, act) => el("button", { className: "quiet", onclick: act }, text);
  const ideas = config.gifts && run?.status === "completed" ? ["Cheaper, please", "Something else"] : [];
  const hints = ideas.map((text) => hint(text, () => say(text)));
  if (run?.status === "paused" && run.takes_messages) {
    hints.push(hint("Try again", () => say("Please try again.")));
  } else if (connection.check && run?.takes_messages && !run.question) {
    hints.push(hint("Check again", () => connection.check(run).catch(complain)));
  }
  $("hints").replaceChildren(...(unsent ? [] : hints));
}

function draw() {
  const run = runs.at(-1);
  const begun = Boolean(run || unsent);
  const focused = document.activeElement;
  $("profile").hidden = begun || !config.gifts;
  $("restart").hidden = !run;
  $("message").placeholder = run?.question ? "Your answer"
    : !config.gifts ? (begun ? "Your message" : "How can we help?")
    : begun ? "Ask for a change" : "Or use your own words";
  $("send").disabled = Boolean(unsent) || !$("message").value.trim();
  drawStepper(run);
  drawHints(run);
  const grown = drawLog();
  // Whoever pressed a button that has now gone carries on in the message box.
  const lost = focused !== document.body && (focused.disabled || !focused.checkVisibility());
  if (lost && matchMedia("(pointer: fine)").matches) $("message").focus({ preventScroll: true });
  if (grown && !document.body.classList.contains("app")) {
    [...$("log").querySelectorAll(".user")].at(-1)?.scrollIntoView({ block: "start" });
  }
}

async function say(text) {
  if (unsent || !text.trim()) return false;
  complain(null);
  unsent = text;
  draw();
  try {
    await connection.say(text, runs.at(-1));
    return true;
  } catch (error) {
    complain(error);
    unsent = "";
    draw();
    return false;
  }
}

async function sendMessage() {
  const text = $("message").value;
  if (unsent) return;
  if ([...text].length > config.maxMessage) {
    return complain(new Error(`The limit is ${config.maxMessage.toLocaleString()} characters.`));
  }
  $("message").value = "";
  if (!(await say(text.trim()))) $("message").value ||= text;
  draw();
}

// A chat host's sandbox may forbid submitting forms, so the buttons act on their clicks.
$("send").onclick = (event) => {
  event.preventDefault();
  sendMessage();
};
$("find").onclick = (event) => {
  event.preventDefault();
  say(profileMessage());
};
$("message").onkeydown = (event) => {
  if (event.key === "Enter" && !event.shiftKey && !event.isComposing) $("send").onclick(event);
};
$("message").oninput = () => ($("send").disabled = Boolean(unsent) || !$("message").value.trim());
$("profile").oninput = checkProfile;
$("logo").toggleAttribute("hidden", !config.gifts);
checkProfile();
