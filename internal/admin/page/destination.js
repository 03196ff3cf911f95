import { html, useState } from './lib/preact-htm.js';
import { Chart } from './chart.js';
import { DeadLetters, done } from './letters.js';
import { operate } from './node.js';
import { Bar, Card, Deed, Facts, Outcome, Pill, Table, tones } from './parts.js';
import { Work } from './routes.js';
import { Tap } from './tap.js';
import { count, duration, forecast, number, percent, printable, rate, since, size } from './words.js';

function Actions({ name, d, canPause, report }) {
  const pause = (resume, said) => async (watch) => { await operate('pause', { destination: name, resume }, watch); return said; };
  return html`
    <span class="buttons">
      ${canPause && (d.paused
        ? html`<${Deed} label="Resume" question="Resume ${name}?" report=${report} work=${pause(true, `Resumed ${name}.`)}
            consequence="Its backlog of ${count(d.queued, 'event')} starts to drain." />`
        : html`<${Deed} label="Pause" question="Pause ${name}?" report=${report} work=${pause(false, `Paused ${name}.`)}
            consequence="Nothing more is sent to it, even after a restart, until it is resumed. Its events queue up." />`)}
      <${Deed} label="Clear queue" question="Drop the queue of ${name}?" dangerous disabled=${d.queued + d.stream_bytes === 0} report=${report}
        consequence="Its ${count(d.queued, 'queued event')}${d.cluster ? ", and all in the cluster's stream," : ''} will never be delivered. This cannot be undone."
        work=${async (watch) => done('Dropped', await operate('clear', { destination: name }, watch), 'event')} />
    </span>`;
}

const endpointTones = { active: 'good', failing: 'bad', slow: 'warn', holding: 'warn' };

const Endpoints = ({ endpoints }) => html`
  <${Card} id="endpoints" title="Endpoints" wide aside=${html`<span class="caption">The mark is the share that its weight is due</span>`}>
    <${Table} label="Endpoints" head=${['Endpoint', 'State', '#Weight', 'Share of the bytes', '#Latency', '#Failures']} rows=${endpoints.map((e) => [
      html`${printable(e.name)}${e.last_error && html`<span class="caption">${printable(e.last_error)}</span>`}`,
      html`<${Pill} tone=${endpointTones[e.state] ?? 'idle'}>${e.state}<//>`,
      e.weight,
      html`<span class="share"><${Bar} value=${e.share} mark=${e.due_share || undefined} label="${percent(e.share)}, and is due ${percent(e.due_share)}" />${percent(e.share)}</span>`,
      e.batches > 0 ? `${(1000 * e.latency_seconds).toFixed(1)} ms` : '–',
      number(e.failures),
    ])} />
  <//>`;

const Figure = ({ label, children }) => html`<div><dt>${label}</dt><dd>${children}</dd></div>`;

export function Destination({ name, status, history }) {
  const [outcome, setOutcome] = useState();
  const [d, past] = [status.destinations[name], history.destinations[name] ?? {}];
  return html`
    <header class="heading">
      <h2>${name}</h2>
      <${Pill} tone=${tones[d.state]}>${d.state}<//>
      <span class="caption grows">${d.type} destination, ${d.state} for ${since(d.state_since, status)}</span>
      <${Actions} name=${name} d=${d} canPause=${status.role !== 'gateway'} report=${setOutcome} />
    </header>
    <${Outcome} of=${outcome} />
    <dl class="figures">
      <${Figure} label="In">${rate(d.in_per_second)}<//>
      <${Figure} label="Out">${rate(d.out_per_second)}<//>
      <${Figure} label="Queued">${number(d.queued)}<//>
      <${Figure} label="Oldest event">${d.queued > 0 ? duration(d.oldest_seconds) : '–'}<//>
      <${Figure} label="Room used">${percent(d.fill)}<//>
      <${Figure} label="Outlook">${forecast(d) || (d.fill >= 1 ? 'full' : 'steady')}<//>
    </dl>
    ${d.last_error && html`
      <p class="error ${d.down ? 'bad' : ''}">
        <strong>Last error${d.last_error_at && `, ${since(d.last_error_at, status)} ago`}</strong> ${printable(d.last_error)}
      </p>`}
    <div class="cards">
      <${Card} title="Events a second">
        <${Chart} label="Events a second, in and out, over the last hour" times=${history.times}
          lines=${[{ label: 'Out', tone: 'good', values: past.out_per_second }, { label: 'In', tone: 'info', values: past.in_per_second, dashed: true }]} />
      <//>
      <${Card} title="Queued events">
        <${Chart} label="Queued events over the last hour" times=${history.times} lines=${[{ label: 'Queued', tone: 'warn', values: past.queued }]} />
      <//>
      ${d.endpoints.length > 0 && html`<${Endpoints} key="endpoints" endpoints=${d.endpoints} />`}
      <${Card} key="ledger" id="ledger" title="Ledger" aside=${html`<span class="caption">Since the node started</span>`}>
        <${Facts} of=${[
          ['Accepted', d.accepted], ['+ Taken over', d.taken_over], ['= Delivered', d.delivered], ['+ Queued', d.queued],
          ['+ Dead-lettered', d.dead_lettered], ['+ Handed over', d.handed_over], ['+ Dropped', d.dropped],
        ].map(([term, events]) => [term, number(events)])} />
      <//>
      <${Card} key="backlog" title="Where the backlog is">
        <${Facts} of=${[
          ['On disk', `${size(d.disk_bytes)} of ${size(d.max_bytes)}`],
          ['In the stream', size(d.stream_bytes) + (d.cluster?.max_bytes > 0 ? ` of ${size(d.cluster.max_bytes)}` : '')],
          ['In the bucket', status.bucket ? size(d.bucket_bytes) : 'there is none'],
          ['Only on this disk', count(d.only_local, 'event')],
          ['Awaiting confirmation', count(d.unconfirmed, 'event')],
          ['Filtered out on purpose', count(d.filtered ?? 0, 'event')],
          ['When it is full', d.when_full.replace('_', ' ')],
        ]} />
      <//>
      ${d.steps && html`<${Work} key="steps" title="Steps" steps=${d.steps} />`}
      <${DeadLetters} key="letters" name=${name} letters=${d.dead_letters} />
      <${Tap} key="tap" where=${{ destination: name }} />
    </div>`;
}
