// The widget as a page of the HTTP service.
const PATIENCE = 20; // Seconds, after which a request counts as lost.
let watching = new AbortController();

// The server sends only the messages that the widget lacks.
function whole(news, known) {
  const earlier = known?.conversation.slice(0, news.conversation_from) ?? [];
  return { ...news, conversation: [...earlier, ...news.conversation] };
}

// Repeats a request for as long as the server is away, or until Start over. It must be safe to repeat.
async function persist(path, given) {
  const mine = conversation;
  for (let failures = 0; mine === conversation; await sleep(Math.min(++failures, 5))) {
    let outage = null;
    try {
      return await (await request(path, { ...given, seconds: PATIENCE })).json();
    } catch (error) {
      if (!isOutage(error)) throw error;
      outage = error;
    } finally {
      if (mine === conversation && (outage || isOutage(warning))) warn(outage);
    }
  }
  throw new Error("The conversation was given up.");
}

// An attempt fixes its key and its route, so that a repeat, even after a reload, is the same request.
function submit({ message, action, after, toRun, heard, seen, key }) {
  const headers = { "Idempotency-Key": key };
  if (action) return persist("runs/actions", { body: { action, after }, headers });
  const start = () => persist("runs", { body: { message, after }, headers });
  if (!toRun) return start();
  return persist(`runs/${after}/send?conversation_from=${heard}`, { body: { message, seen: seen ?? "" }, headers })
    .catch((error) => (error.status === 409 ? start() : Promise.reject(error))); // It has just ended.
}

const connection = {
  async say(wish, last) {
    const mine = conversation;
    const route = { after: last?.id, toRun: last?.takes_messages, key: randomKey() };
    const attempt = { ...route, ...wish };
    save({ attempt });
    try {
      const run = whole(await submit(attempt), last);
      if (mine !== conversation) return abandon(run);
      save({ attempt: null, run: run.id });
      follow(run);
      taken(run).catch((error) => mine === conversation && recover(error, wish));
    } catch (error) {
      if (mine !== conversation) return;
      save({ attempt: null });
      if (error.status === 404) forget();
      throw error;
    }
  },
  // It is not repeated: after a lost reply, the run's own news shows whether it counted.
  async decide(run, verb, pending) {
    const mine = conversation;
    const path = `runs/${run.id}/${verb}?conversation_from=0`;
    const answer = await (await request(path, { body: { pending }, seconds: PATIENCE })).json();
    if (mine !== conversation) return;
    follow(answer);
    taken(answer).catch(async () => {
      if (mine !== conversation) return;
      await restore();
      warn({ message: words.consent_late, polite: true });
    });
  },
  // It is refused only if the run has ended or is gone, and then there is nothing to stop.
  cancel: (run) => persist(`runs/${run.id}/cancel?conversation_from=-1`, { body: {} }).catch(() => {}),
  clicked(run, gift) {
    const report = { body: { card: gift.id }, keepalive: true };
    if (config.clicks) request(`runs/${run.id}/clicks`, report).catch(() => {});
  },
};

// The server took the message, and then dropped or lost it.
async function recover(error, { message = "" }) {
  unsent = null;
  $("message").value ||= message;
  await restore();
  warn(error);
}

// Stops a run that nobody will answer or look at. One that waits for an operator may go on.
function abandon(run) {
  if (run?.question || run?.consent || (config.gifts && run?.takes_messages)) connection.cancel(run);
}

// EventSource cannot send a token, so the stream is read by hand.
async function* events(run, signal, connected) {
  const headers = { "Last-Event-ID": run.position };
  const path = `runs/${run.id}/events?conversation_from=${run.conversation.length}`;
  const response = await request(path, { headers, signal });
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  connected();
  for (let rest = "", chunk; reader && !(chunk = await reader.read()).done; ) {
    const frames = (rest + chunk.value).split("\n\n");
    rest = frames.pop();
    for (const frame of frames) {
      const data = frame.match(/\ndata: ([^\n]*)/);
      if (data) yield [frame.match(/^event: (\w+)/m)[1], JSON.parse(data[1])];
    }
  }
}

// A browser has few connections to spare, so a hidden tab holds none for an open question.
async function follow(run) {
  if (runs.at(-1)?.id === run.id && runs.at(-1).position > run.position) run = runs.at(-1);
  watching.abort();
  const mine = (watching = new AbortController());
  const idle = () => ENDED.includes(run.status) || (run.question && document.hidden);
  show(run);
  while (!mine.signal.aborted && !idle()) {
    try {
      for await (const [kind, news] of events(run, mine.signal, () => isOutage(warning) && warn(null))) {
        if (mine.signal.aborted) return;
        if (kind === "run") show((run = whole(news, run)));
        if (kind === "progress") drawStepper(run, { step: run.step, label: news.text });
        if (kind === "text") showDraft((news.restart ? "" : $("draft").textContent) + news.text);
        if (idle()) return mine.abort();
      }
    } catch (error) {
      if (mine.signal.aborted) return;
      warn(error);
      if (!isOutage(error)) return;
    }
    await sleep(1);
  }
}

// The last run has the whole conversation, so of each earlier one only its length is asked for.
async function loadChain(id) {
  const chain = [];
  try {
    for (; id; id = chain[0].after) {
      const path = `runs/${encodeURIComponent(id)}?conversation_from=${chain.length ? -1 : 0}`;
      chain.unshift(whole(await persist(path), chain.at(-1)));
    }
  } catch (error) {
    if (error.status !== 404) throw error; // A run that has been deleted is simply gone.
  }
  return chain;
}

async function restore() {
  const mine = conversation;
  busy = true;
  draw();
  const chain = await loadChain(saved.run).catch((error) => mine === conversation && warn(error));
  if (mine !== conversation) return;
  [runs, busy] = [chain || [], false];
  runs.length ? follow(runs.at(-1)) : draw();
  if (saved.attempt) say(saved.attempt);
}

function forget() {
  watching.abort();
  save({ run: null, attempt: null });
  runs = [];
  resetProfile();
}

$("stop").onclick = () => connection.cancel(runs.at(-1));
$("restart").onclick = () => {
  const last = runs.at(-1);
  forget();
  [conversation, unsent, busy] = [{}, null, false];
  $("message").value = "";
  warn(null);
  showDraft("");
  draw();
  scrollToTop(null);
  abandon(last);
};
document.onvisibilitychange = () => runs.at(-1)?.question && follow(runs.at(-1));
saved.run || saved.attempt ? restore() : draw();
