// The small pieces that every view is made of.
import { html, useEffect, useRef, useState } from './lib/preact-htm.js';
import { number, printable } from './words.js';

export const tones = { flowing: 'good', draining: 'info', queueing: 'warn', paused: 'idle', blocked: 'bad' };

export const Pill = ({ tone, children }) => html`<span class="pill ${tone}">${children}</span>`;

// Bar's mark is where its value is meant to be.
export const Bar = ({ value, mark, tone = 'info', label }) => html`
  <span class="bar ${tone}" role="img" aria-label=${label}>
    <span class="value" style=${{ width: `${100 * Math.min(value, 1)}%` }}></span>
    ${mark !== undefined && html`<span class="mark" style=${{ left: `${100 * mark}%` }}></span>`}
  </span>`;

export const Card = ({ id, title, aside, wide, children }) => html`
  <section id=${id} class="card ${wide ? 'wide' : ''}" aria-label=${title}>
    <header><h3>${title}</h3>${aside}</header>
    ${children}
  </section>`;

// Facts takes [name, value] pairs, and leaves out those that are false.
export const Facts = ({ of }) => html`
  <dl class="facts">${of.filter(Boolean).map(([name, value]) => html`<div key=${name}><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;

// Table aligns to the right the columns whose heading starts with #.
export const Table = ({ head, rows, label }) => html`
  <div class="scrolls" tabindex="0" role="group" aria-label=${label}>
    <table>
      <thead><tr>${head.map((name) => html`<th scope="col" class=${name[0] === '#' && 'figure'}>${name.replace('#', '')}</th>`)}</tr></thead>
      <tbody>${rows.map((row) => html`<tr>${row.map((cell, i) => html`<td class=${head[i][0] === '#' && 'figure'}>${cell}</td>`)}</tr>`)}</tbody>
    </table>
  </div>`;

const shownOfAnEvent = 4000;

export const Events = ({ records, label, caption }) => records.length > 0 && html`
  <ol class="events" tabindex="0" aria-label=${label}>
    ${records.map((record) => html`
      <li>
        <span class="caption">${printable(caption(record))}</span>
        <code>${printable(record.event.slice(0, shownOfAnEvent))}</code>
        ${record.event.length > shownOfAnEvent && html`<span class="caption">and ${number(record.event.length - shownOfAnEvent)} more characters</span>`}
      </li>`)}
  </ol>`;

// Deed is a button that asks first, and then says how it went. Do returns that in words.
export function Deed({ label, question, consequence, dangerous, disabled, work, report }) {
  const dialog = useRef();
  const [busy, setBusy] = useState(false);
  const confirm = async () => {
    dialog.current.close();
    setBusy(true);
    const notes = [];
    try {
      const said = await work({
        onNote: (note) => notes.push(note),
        onProgress: ({ done, total }) => report({ text: `${label}: ${number(done)}${total ? ` of ${number(total)}` : ''} events so far` }),
      });
      report({ text: [said, ...notes].join(' ') });
    } catch (error) {
      report({ text: `${label} failed: ${error.message}`, failed: true });
    }
    setBusy(false);
  };
  // A disabled button would drop the keyboard's focus.
  const off = disabled || busy;
  return html`
    <button type="button" class=${dangerous && 'danger'} aria-disabled=${off} onClick=${() => off || dialog.current.showModal()}>${label}</button>
    <dialog ref=${dialog} aria-label=${question}>
      <h2>${printable(question)}</h2>
      <p>${consequence}</p>
      <footer>
        <button type="button" autofocus onClick=${() => dialog.current.close()}>Cancel</button>
        <button type="button" class="primary ${dangerous ? 'danger' : ''}" onClick=${confirm}>${label}</button>
      </footer>
    </dialog>`;
}

export const Outcome = ({ of }) => html`<p class="outcome ${of?.failed ? 'bad' : ''}" role="status">${of && printable(of.text)}</p>`;

// useAbort returns a function that ends the last call and gives a signal for the next.
export function useAbort() {
  const controller = useRef();
  useEffect(() => () => controller.current?.abort(), []);
  return () => {
    controller.current?.abort();
    controller.current = new AbortController();
    return controller.current.signal;
  };
}

export function useResize(ref, resized) {
  useEffect(() => {
    const observer = new ResizeObserver(() => requestAnimationFrame(() => ref.current && resized(ref.current)));
    observer.observe(ref.current);
    return () => observer.disconnect();
  }, []);
}
