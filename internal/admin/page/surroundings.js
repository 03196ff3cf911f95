// The node itself, and what it shares with others.
import { html } from './lib/preact-htm.js';
import { Card, Facts, Pill, Table } from './parts.js';
import { Work } from './routes.js';
import { count, duration, number, printable, since, size } from './words.js';

const health = (error) => (error ? html`<span class="bad text">${printable(error)}</span>` : html`<${Pill} tone="good">working<//>`);

function Backlogs({ title, backlogs }) {
  const rows = Object.entries(backlogs ?? {}).filter(([, b]) => b.events + b.dead_letters > 0);
  return rows.length > 0 && html`
    <${Card} title=${title}>
      <${Table} label=${title} head=${['Destination', '#Events', '#Dead letters', '#Size']}
        rows=${rows.map(([name, b]) => [printable(name), number(b.events), number(b.dead_letters), size(b.bytes)])} />
    <//>`;
}

const Group = ({ nodes, status }) => html`
  <${Card} title="Other nodes of the group" aside=${html`<span class="caption">Those with something in the bucket</span>`}>
    ${nodes.length === 0 ? html`<p class="caption">There are none.</p>` : html`
      <${Table} label="Other nodes" head=${['Node', 'State', '#Heard from']} rows=${nodes.map((node) => [
        html`<code title=${node.id}>${node.id.slice(0, 12)}</code>`,
        html`<${Pill} tone=${node.state === 'alive' ? 'good' : 'warn'}>${node.state}<//>`, `${since(node.heard, status)} ago`,
      ])} />`}
  <//>`;

export function Surroundings({ status }) {
  const { broker, bucket, aws, config } = status;
  return html`
    <header class="heading"><h2>This node</h2><span class="caption">${status.host}, in the role “${status.role}”</span></header>
    <div class="cards">
      <${Card} title="Process and disk">
        <${Facts} of=${[
          ['Version', status.version], ['Running for', duration(status.uptime_seconds)],
          config.file && ['Config', `${printable(config.file)}, read ${since(config.loaded_at, status)} ago`],
          ['Free disk', `${size(status.free_disk_bytes)}, of which ${size(status.min_free_disk_bytes)} is kept`],
          ['Not yet durable', size(status.in_flight_bytes)],
          aws && ['AWS', printable([aws.phase, aws.cause, aws.error].filter(Boolean).join('; '))],
        ]} />
      <//>
      <${Card} title="Broker, bucket and webhooks">
        <${Facts} of=${[
          [`Broker (${broker.kind})`, health(broker.error)], broker.servers && ['Servers', broker.servers.join(', ')],
          ['Bucket', bucket ? health(bucket.error) : 'there is none'],
          bucket && ['Uploaded', `${count(bucket.uploads, 'segment')}, ${size(bucket.uploaded_bytes)}`],
          bucket?.node && ['Its id there', html`<code title=${bucket.node}>${bucket.node.slice(0, 12)}</code>`],
          ...Object.entries(status.webhooks ?? {}).map(([name, webhook]) => [`Webhook ${name}`, health(webhook.error)]),
        ]} />
      <//>
      ${bucket && html`<${Group} nodes=${bucket.nodes ?? []} status=${status} />`}
      <${Backlogs} title="Left by nodes that are gone" backlogs=${bucket?.waiting} />
      <${Backlogs} title="Orphaned backlogs" backlogs=${status.orphans} />
      ${status.routes && html`<${Work} title="Routes" routes=${status.routes} />`}
    </div>`;
}
