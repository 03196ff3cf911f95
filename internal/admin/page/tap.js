import { html, useState } from './lib/preact-htm.js';
import { operate } from './node.js';
import { Card, Events, Outcome, useAbort } from './parts.js';
import { count } from './words.js';

// Tap takes where as { source } or { destination }.
export function Tap({ where }) {
  const [records, setRecords] = useState([]);
  const [outcome, setOutcome] = useState();
  const [running, setRunning] = useState(false);
  const abort = useAbort();

  const toggle = async (event) => {
    event.preventDefault();
    const signal = abort();
    if (running) return;
    const form = new FormData(event.target);
    setRecords([]);
    setRunning(true);
    try {
      const result = await operate('tap', { ...where, when: form.get('when').trim(), limit: Number(form.get('limit')), envelope: true }, {
        signal, onRecord: (record) => setRecords((shown) => [...shown, record]), onNote: (text) => setOutcome({ text }),
      });
      setOutcome({ text: `stopped after ${count(result.events, 'event')}` });
    } catch (error) {
      setOutcome(signal.aborted ? { text: 'stopped' } : { text: error.message, failed: true });
    }
    setRunning(false);
  };
  const aside = html`<span class="caption">${where.source ? 'Events as they are sent, before any step' : 'Events after their steps, even while the queue is full'}</span>`;
  return html`
    <${Card} id="tap" title="Tap" aside=${aside} wide>
      <form class="controls" onSubmit=${toggle}>
        <label class="grows">Only if <input name="when" placeholder='level == "error"' autocomplete="off" autocapitalize="off" spellcheck="false" /></label>
        <label>Stop after <select name="limit">${[10, 100, 1000].map((n) => html`<option value=${n}>${n}</option>`)}</select></label>
        <button class="primary">${running ? 'Stop' : 'Start'}</button>
      </form>
      <${Outcome} of=${outcome} />
      <${Events} records=${records} label="Tapped events"
        caption=${(r) => [new Date(r.received).toLocaleTimeString([], { hour12: false }), r.source, r.peer].filter(Boolean).join(' · ')} />
    <//>`;
}
