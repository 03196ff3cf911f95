// Talking to the node.
import { useEffect, useState } from './lib/preact-htm.js';

const pollInterval = 1000;
const historyInterval = 5000;
const hour = 3600;

// The page's own address may hold credentials, which fetch refuses.
const address = (path) => new URL(path, location.origin + location.pathname);

async function ask(path, options) {
  const reply = await fetch(address(path), options);
  if (!reply.ok) {
    const failure = await reply.json().catch(() => ({}));
    throw new Error(failure.error ?? `the node answered ${reply.status}`);
  }
  return reply;
}

const get = async (path) => (await ask(path, { signal: AbortSignal.timeout(5000) })).json();

function poll(interval, look) {
  let timer;
  const again = async () => {
    if (!document.hidden) await look();
    timer = setTimeout(again, interval);
  };
  again();
  return () => clearTimeout(timer);
}

// useStatus keeps the last status while the node does not answer, and says since when.
export function useStatus() {
  const [state, setState] = useState({});
  useEffect(() => poll(pollInterval, () => get('api/status').then(
    (status) => setState({ status, heardAt: Date.now() }),
    (error) => setState((last) => ({ ...last, error })),
  )), []);
  return state;
}

// useHistory asks only for what is new. It outlives a restart of the node.
export function useHistory() {
  const [history, setHistory] = useState({ times: [], sources: {}, destinations: {} });
  useEffect(() => {
    let known = history;
    return poll(historyInterval, () => get(`api/history?after=${known.times.at(-1) ?? 0}`).then(
      (more) => setHistory(known = extend(known, more)),
      () => {}, // useStatus tells
    ));
  }, []);
  return history;
}

function extend(known, more) {
  if (!more.times?.length) return known;
  // A null point draws the time in which the node was away as a gap.
  const gap = more.times[0] - known.times.at(-1) > 3 * historyInterval / 1000 ? [more.times[0] - 1] : [];
  const times = [...known.times, ...gap, ...more.times];
  const first = times.findIndex((time) => time > times.at(-1) - hour);
  const mapValues = (object, change) => Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
  const join = (kind) => mapValues(more[kind], (columns, name) => mapValues(columns, (values, column) =>
    [...(known[kind][name]?.[column] ?? known.times.map(() => null)), ...gap.map(() => null), ...values].slice(first)));
  return { times: times.slice(first), sources: join('sources'), destinations: join('destinations') };
}

// operate runs one of the node's operations, and returns its result.
export async function operate(name, request, { signal, onRecord, onNote, onProgress } = {}) {
  const reply = await ask(`api/operations/${name}`, {
    method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(request), signal,
  });
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = ''; ;) {
    const { value, done } = await reader.read();
    if (done) throw new Error('the connection ended before the operation did');
    const lines = value.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop();
    for (const line of lines) {
      if (line.startsWith('{"item":')) {
        onRecord?.(recordOf(line.slice('{"item":'.length, -1)));
        continue;
      }
      const message = JSON.parse(line);
      if (message.error) throw new Error(message.error);
      if (message.result) return message.result;
      if (message.note) onNote?.(message.note);
      if (message.progress) onProgress?.(message.progress);
    }
  }
}

// recordOf keeps the event as text, since parsing would round its numbers.
function recordOf(item) {
  const member = ',"event":';
  const at = item.indexOf(member);
  return { ...JSON.parse(`${item.slice(0, at)}}`), event: item.slice(at + member.length, -1) };
}
