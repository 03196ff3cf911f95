import { html, useState } from './lib/preact-htm.js';
import { operate } from './node.js';
import { Card, Deed, Events, Outcome, Table, useAbort } from './parts.js';
import { count, number, printable, size } from './words.js';

const firstPage = 20;
const mostShown = 2000;

// done words what an operation on a backlog has done, and fails if it could not do it all.
export function done(deed, result, noun) {
  const said = `${deed} ${count(result.events, noun)}`;
  if (result.problems > 0) throw new Error(`${said}, but ${count(result.problems, 'place')} could not be read; see spillway queue verify`);
  return `${said}.`;
}

export function DeadLetters({ name, letters }) {
  const [shown, setShown] = useState();
  const [outcome, setOutcome] = useState();
  const abort = useAbort();
  const selection = (reason) => ({ destination: name, dead_letters: true, reason });

  const browse = async (reason, limit) => {
    const [records, signal] = [[], abort()];
    try {
      await operate('print', { ...selection(reason), limit, envelope: true }, { signal, onRecord: (record) => records.push(record) });
      setShown({ reason, limit, records });
    } catch (error) {
      if (!signal.aborted) setOutcome({ text: error.message, failed: true });
    }
  };
  const buttons = (reason, events) => html`
    <span class="buttons">
      <button type="button" onClick=${() => browse(reason, firstPage)}>${reason ? 'Browse' : 'Browse all'}</button>
      <${Deed} label=${reason ? 'Replay' : 'Replay all'} question="Replay ${count(events, 'dead letter')} of ${name}?" report=${setOutcome}
        consequence="${reason ? `Those whose reason contains “${printable(reason)}”` : 'They'} go back into the queue. Any that ${name} refuses again return here."
        work=${async (watch) => { setShown(); return done('Replayed', await operate('move', selection(reason), watch), 'dead letter'); }} />
    </span>`;

  const reasons = Object.entries(letters.by_reason ?? {}).sort((a, b) => b[1] - a[1]);
  return html`
    <${Card} id="dead-letters" title="Dead letters" wide aside=${letters.events > 0 && buttons('', letters.events)}>
      <p class="caption">
        ${letters.events > 0 ? `${count(letters.events, 'event')} refused and kept, in ${size(letters.disk_bytes)} of ${size(letters.max_bytes)}.` : 'There are none.'}
      </p>
      ${reasons.length > 0 && html`<${Table} label="Dead letters by reason" head=${['Reason', '#Events', '#Actions']}
        rows=${reasons.map(([reason, events]) => [printable(reason), number(events), reason !== '(others)' && buttons(reason, events)])} />`}
      <${Outcome} of=${outcome} />
      ${shown && html`
        <${Events} records=${shown.records} label="Dead letters"
          caption=${(r) => [new Date(r.refused).toLocaleString([], { hour12: false }), r.reason, r.detail].filter(Boolean).join(' · ')} />
        ${shown.records.length === shown.limit && (shown.limit < mostShown
          ? html`<p><button type="button" onClick=${() => browse(shown.reason, 10 * shown.limit)}>Show more</button></p>`
          : html`<p class="caption">These are the oldest. <code>spillway dlq export ${name}</code> prints them all.</p>`)}`}
    <//>`;
}
