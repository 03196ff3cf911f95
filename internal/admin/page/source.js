import { html } from './lib/preact-htm.js';
import { Chart } from './chart.js';
import { Card, Facts } from './parts.js';
import { Tap } from './tap.js';
import { number, rate, size } from './words.js';

export function Source({ name, status, history }) {
  const [source, past] = [status.sources[name], history.sources[name] ?? {}];
  const refusals = Object.entries(source.refusals).filter(([, n]) => n > 0);
  return html`
    <header class="heading">
      <h2>${name}</h2>
      <span class="caption">${source.type} source on ${source.listen}</span>
    </header>
    <dl class="figures">
      ${[
        ['Events', rate(source.events_per_second)], ['Bytes', `${size(source.bytes_per_second)}/s`], ['Connections', number(source.connections)],
        ['Taken', number(source.events)], ['Cut short', number(source.truncated)], ['UDP lost', number(source.kernel_drops)],
      ].map(([label, value]) => html`<div><dt>${label}</dt><dd>${value}</dd></div>`)}
    </dl>
    <div class="cards">
      <${Card} title="Events a second">
        <${Chart} label="Events a second over the last hour" times=${history.times} lines=${[{ label: 'Events', tone: 'info', values: past.events_per_second }]} />
      <//>
      <${Card} title="Refusals a second">
        <${Chart} label="Refusals a second over the last hour" times=${history.times} lines=${[{ label: 'Refusals', tone: 'bad', values: past.refusals_per_second }]} />
      <//>
      <${Card} id="senders" title="Top senders" aside=${html`<span class="caption">In the last minute</span>`}>
        <${Facts} of=${source.top_senders.map((sender) => [sender.address, rate(sender.events_per_second)])} />
        ${source.top_senders.length === 0 && html`<p class="caption">Nobody has sent anything.</p>`}
      <//>
      <${Card} title="Refusals" aside=${html`<span class="caption">Since the node started</span>`}>
        <${Facts} of=${refusals.map(([reason, n]) => [reason.replace('_', ' '), number(n)])} />
        ${refusals.length === 0 && html`<p class="caption">Nobody has been refused.</p>`}
      <//>
      <${Tap} where=${{ source: name }} />
    </div>`;
}
