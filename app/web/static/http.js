// The widget as a page of the HTTP service.
let watching = new AbortController();
let attempt = {}; // The same words again, after an answer was lost, keep their key.

// The server sends only the messages that the widget lacks.
const onlyNew = (run) => `conversation_from=${run.conversation.length}`;
function whole(news, known) {
  const earlier = known?.conversation.slice(0, news.conversation_from) ?? [];
  return { ...news, conversation: [...earlier, ...news.conversation] };
}

const connection = {
  async say(message, last) {
    if (attempt.message !== message) {
      attempt = { message, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    }
    const headers = { "Idempotency-Key": attempt.key };
    const start = () => request("runs", { body: { message, after: last?.id }, headers });
    const send = () => request(`runs/${last.id}/send?${onlyNew(last)}`, { body: { message }, headers });
    const unlessEnded = (error) => (error.status === 409 ? start() : Promise.reject(error));
    const run = await (await (last?.takes_messages ? send().catch(unlessEnded) : start())).json();
    attempt = {};
    follow(whole(run, last));
    taken(run).catch(async (error) => {
      if (runs.at(-1)?.id !== run.id) return;
      unsent = "";
      $("message").value ||= message;
      await pickUp(run.id);
      complain(error);
    });
  },
  cancel: (run) => request(`runs/${run.id}/cancel?${onlyNew(run)}`, { body: {} }),
};

// EventSource cannot send a token, so the stream is read by hand.
async function* events(run, signal, connected) {
  const headers = { "Last-Event-ID": run.position };
  const response = await request(`runs/${run.id}/events?${onlyNew(run)}`, { headers, signal });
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
  let failed = null;
  kept("run", run.id);
  show(run);
  while (!mine.signal.aborted && !idle()) {
    try {
      for await (const [kind, news] of events(run, mine.signal, () => failed && complain((failed = null)))) {
        if (kind === "run") show((run = whole(news, run)));
        if (kind === "progress") drawStepper(run, { step: run.step, label: news.text });
        if (kind === "text") showDraft((news.restart ? "" : $("draft").textContent) + news.text);
        if (idle()) return mine.abort();
      }
    } catch (error) {
      if (mine.signal.aborted) return;
      complain((failed = error));
      if (error.status < 500) return;
    }
    await sleep(1);
  }
}

async function pickUp(id) {
  const chain = [];
  try {
    for (; id && chain.length < 10; id = chain[0].after) {
      chain.unshift(await (await request(`runs/${encodeURIComponent(id)}`)).json());
    }
  } catch (error) {
    if (error.status !== 404) complain(error); // A run that has been deleted is simply gone.
  }
  runs = chain;
  chain.length ? follow(chain.at(-1)) : draw();
}

$("stop").onclick = () => connection.cancel(runs.at(-1)).catch(complain);
$("restart").onclick = () => {
  const run = runs.at(-1);
  if (run.question) connection.cancel(run).catch(() => {}); // Nobody will answer it now.
  watching.abort();
  kept("run", "");
  [runs, unsent, attempt] = [[], "", {}];
  complain(null);
  showDraft("");
  draw();
};
document.onvisibilitychange = () => runs.at(-1)?.question && follow(runs.at(-1));
pickUp(kept("run"));
