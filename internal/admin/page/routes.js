import { html } from './lib/preact-htm.js';
import { Card, Table } from './parts.js';
import { number, printable } from './words.js';

const row = (name, work) => [name, number(work.in), number(work.out), number(work.errors), work.in > 0 ? `${(1e6 * work.seconds / work.in).toFixed(2)} µs` : '–'];

const stepRows = (steps, style) => (steps ?? []).map((step, i) => row(html`<span class=${style}>${i + 1}. ${step.kind}</span>`, step));

// Work shows what routes, or the steps of a destination, have done and cost.
export const Work = ({ title, routes = [], steps }) => html`
  <${Card} title=${title} wide>
    <${Table} label=${title} head=${['Name', '#In', '#Out', '#Errors', '#Time an event']} rows=${[
      ...routes.flatMap((route) => [row(html`<strong>Route ${printable(route.name)}</strong>`, route), ...stepRows(route.steps, 'within')]),
      ...stepRows(steps, ''),
    ]} />
  <//>`;
