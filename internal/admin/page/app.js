// The page. Whatever comes from the node goes into it as text, never as markup.
import { html, render, useEffect, useState } from './lib/preact-htm.js';
import { Destination } from './destination.js';
import { Flow } from './flow.js';
import { useHistory, useStatus } from './node.js';
import { Pill } from './parts.js';
import { Source } from './source.js';
import { Surroundings } from './surroundings.js';
import { count, duration, printable, since } from './words.js';

function Theme() {
  const [theme, setTheme] = useState(localStorage.getItem('theme') ?? 'auto');
  useEffect(() => {
    const prefersDark = matchMedia('(prefers-color-scheme: dark)');
    const apply = () => { document.documentElement.dataset.theme = theme === 'auto' ? (prefersDark.matches ? 'dark' : 'light') : theme; };
    apply();
    localStorage.setItem('theme', theme);
    prefersDark.addEventListener('change', apply);
    return () => prefersDark.removeEventListener('change', apply);
  }, [theme]);
  return html`
    <select id="theme" aria-label="Colours" value=${theme} onChange=${(event) => setTheme(event.target.value)}>
      <option value="auto">Auto</option><option value="light">Light</option><option value="dark">Dark</option>
    </select>`;
}

const has = (parts, name) => Object.hasOwn(parts ?? {}, name);

function placeOf({ subject }, status) {
  if (has(status.destinations, subject)) return `destination/${subject}`;
  return has(status.sources, subject) ? `source/${subject}` : 'node';
}

function verdictOf({ problems = [], not_ready: notReady }) {
  if (problems.some((p) => p.kind.endsWith('_lost'))) return ['bad', 'Events have been lost'];
  if (notReady) return ['warn', `Not ready: ${notReady}`];
  if (problems.length === 0) return ['good', 'Nothing is being lost, and nothing is stuck'];
  return [problems.some((p) => p.critical) ? 'bad' : 'warn', `Nothing accepted is lost, but ${count(problems.length, 'thing')} need${problems.length === 1 ? 's' : ''} a look`];
}

function Verdict({ status }) {
  const [tone, verdict] = verdictOf(status);
  useEffect(() => { document.title = `${tone === 'good' ? '' : '⚠ '}${status.host} · spillway`; }, [tone, status.host]);
  return html`
    <section id="verdict" class="verdict ${tone}" aria-label="Problems">
      <h2 role="status">${verdict}</h2>
      <ul>
        ${status.problems?.map((p) => html`
          <li key="${p.kind}/${p.subject}">
            <${Pill} tone=${p.critical ? 'bad' : 'warn'}>${p.kind.replaceAll('_', ' ')}<//>
            <a href="#${placeOf(p, status)}">${printable(p.summary)}</a>
            <span class="caption">${since(p.since, status)}</span>
          </li>`)}
      </ul>
    </section>`;
}

// usePlace follows the address. With none, it settles on the first problem or destination, and stays there.
function usePlace(status) {
  const [place, setPlace] = useState(location.hash.slice(1));
  useEffect(() => addEventListener('hashchange', () => {
    setPlace(location.hash.slice(1));
    document.getElementById('detail')?.focus();
  }), []);
  const [kind, name] = place.split('/');
  if (place === 'node' || ['source', 'destination'].includes(kind) && has(status[`${kind}s`], name)) return place;
  const first = placeOf(status.problems?.[0] ?? { subject: Object.keys(status.destinations ?? {})[0] }, status);
  if (place === '' && status.ready) setPlace(first);
  return first;
}

function Node({ status, history }) {
  const place = usePlace(status);
  const [kind, name] = place.split('/');
  const Detail = { source: Source, destination: Destination, node: Surroundings }[kind];
  return html`
    <${Verdict} status=${status} />
    <${Flow} status=${status} chosen=${place} />
    <div id="detail" tabindex="-1"><${Detail} key=${place} name=${name} status=${status} history=${history} /></div>`;
}

function App() {
  const { status, heardAt, error } = useStatus();
  const history = useHistory();
  return html`
    <header class="masthead">
      <img src="page/icon.svg" alt="" width="26" height="26" />
      <h1>spillway</h1>
      <span class="caption grows">${status && `${status.host} · up ${duration(status.uptime_seconds)}`}</span>
      <${Pill} tone=${error ? 'bad' : 'good'}>${error ? 'no answer' : 'live'}<//>
      <${Theme} />
    </header>
    ${error && html`
      <p id="stale" class="stale" role="alert">
        <strong>The node does not answer</strong> (${printable(error.message)}).
        ${status && ` What is shown is ${duration((Date.now() - heardAt) / 1000)} old.`}
      </p>`}
    <main class=${error && 'old'}>${status && html`<${Node} status=${status} history=${history} />`}</main>`;
}

render(html`<${App} />`, document.getElementById('app'));
