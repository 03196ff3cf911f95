// The way of events, from the sources through the spool to the destinations.
import { html, useLayoutEffect, useRef, useState } from './lib/preact-htm.js';
import { Bar, Pill, tones, useResize } from './parts.js';
import { count, duration, forecast, percent, rate, size } from './words.js';

const sum = (parts, of) => Object.values(parts).reduce((total, part) => total + of(part), 0);

const SourceTile = ({ name, source, chosen }) => html`
  <a class="tile source" href="#source/${name}" aria-current=${chosen}>
    <span class="top"><strong>${name}</strong><span class="rate">${rate(source.events_per_second)}</span></span>
    <span class="caption">${source.type} · ${source.listen}</span>
  </a>`;

const DestinationTile = ({ name, d, chosen }) => html`
  <a class="tile destination" href="#destination/${name}" aria-current=${chosen}>
    <span class="top"><strong>${name}</strong><${Pill} tone=${tones[d.state]}>${d.state}<//><span class="rate">${rate(d.out_per_second)}</span></span>
    <span class="caption">
      ${d.state === 'flowing' ? d.type : [`${count(d.queued, 'event')} queued`, d.queued > 0 && `oldest ${duration(d.oldest_seconds)}`, forecast(d)].filter(Boolean).join(' · ')}
    </span>
    ${d.state !== 'flowing' && html`<${Bar} value=${d.fill} tone=${tones[d.state]} label="${percent(d.fill)} full" />`}
  </a>`;

// pipeEnds returns where each tile's pipe meets the tile and the spool, in the flow's own pixels.
function pipeEnds(flow) {
  const origin = flow.getBoundingClientRect();
  const side = (element, edge) => {
    const box = element.getBoundingClientRect();
    return [Math.round(box[edge] - origin.left), Math.round(box.top + box.height / 2 - origin.top)];
  };
  const spool = flow.querySelector('.spool');
  return [
    ...[...flow.querySelectorAll('.source')].map((tile) => [side(tile, 'right'), side(spool, 'left')]),
    ...[...flow.querySelectorAll('.destination')].map((tile) => [side(spool, 'right'), side(tile, 'left')]),
  ].map(([[x1, y1], [x2, y2]]) => `M${x1} ${y1}C${(x1 + x2) / 2} ${y1} ${(x1 + x2) / 2} ${y2} ${x2} ${y2}`);
}

export function Flow({ status, chosen }) {
  const flow = useRef();
  const [paths, setPaths] = useState('');
  const measure = () => setPaths(pipeEnds(flow.current).join(';'));
  useLayoutEffect(measure);
  useResize(flow, measure);

  const sources = Object.entries(status.sources ?? {});
  const destinations = Object.entries(status.destinations ?? {});
  const pipes = [
    ...sources.map(([, s]) => ({ rate: s.events_per_second, tone: 'info' })),
    ...destinations.map(([, d]) => ({ rate: d.out_per_second, tone: d.down ? 'bad' : tones[d.state] })),
  ];
  const busiest = Math.max(...pipes.map((pipe) => pipe.rate), 1);
  const stored = (bytes) => size(sum(status.destinations ?? {}, bytes));
  return html`
    <nav class="flow" ref=${flow} aria-label="Sources and destinations">
      <svg aria-hidden="true">
        ${paths.split(';').map((path, i) => pipes[i] && path && html`
          <path d=${path} class="${pipes[i].tone} ${pipes[i].rate > 0 ? 'running' : 'still'}" stroke-width=${2 + 12 * Math.sqrt(pipes[i].rate / busiest)} />`)}
      </svg>
      <div class="column">
        <h2>Sources</h2>
        <div>
          ${sources.map(([name, source]) => html`<${SourceTile} key=${name} name=${name} source=${source} chosen=${chosen === `source/${name}`} />`)}
          ${sources.length === 0 && html`<p class="caption">This node has no source open.</p>`}
        </div>
      </div>
      <div class="column">
        <h2>Spool</h2>
        <div>
          <a class="tile spool" href="#node" aria-current=${chosen === 'node'}>
            <strong class="large">${stored((d) => d.disk_bytes)}</strong>
            <span class="caption">on disk, ${size(status.free_disk_bytes)} free</span>
            ${status.bucket && html`<span class="caption">${stored((d) => d.bucket_bytes)} in the bucket</span>`}
            ${status.broker.kind === 'cluster' && html`<span class="caption">${stored((d) => d.stream_bytes)} in the cluster</span>`}
            ${status.routes && html`<span class="caption">${count(status.routes.length, 'route')}</span>`}
          </a>
        </div>
      </div>
      <div class="column">
        <h2>Destinations</h2>
        <div>${destinations.map(([name, d]) => html`<${DestinationTile} key=${name} name=${name} d=${d} chosen=${chosen === `destination/${name}`} />`)}</div>
      </div>
    </nav>`;
}
