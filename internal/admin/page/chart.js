import { html, useEffect, useRef } from './lib/preact-htm.js';
import { useResize } from './parts.js';
import { number, short } from './words.js';

const height = 170;
// A young node's first minutes would otherwise be stretched over the whole width.
const leastSeconds = 300;

const clock = (seconds, timeStyle) => new Date(1000 * seconds).toLocaleTimeString([], { timeStyle, hour12: false });

// Chart takes lines as { label, tone, values, dashed }. Colours are read at each drawing, so they follow the theme.
export function Chart({ times, lines, label }) {
  const box = useRef();
  const plot = useRef();
  useEffect(() => {
    const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
    const axis = { stroke: colour('faint'), font: `12px ${getComputedStyle(document.body).fontFamily}`, ticks: { show: false } };
    plot.current = new uPlot({
      width: box.current.clientWidth, height, padding: [8, 16, 0, 0], cursor: { y: false, drag: { x: false } },
      scales: {
        x: { range: (_, min, max) => [Math.min(min, max - leastSeconds), max] },
        y: { range: (_, min, max) => [0, Math.max(1.1 * max, 4)] },
      },
      axes: [
        { ...axis, size: 28, space: 80, grid: { show: false }, values: (_, ticks) => ticks.map((t) => clock(t, 'short')), incrs: [60, 120, 300, 600, 900, 1800] },
        { ...axis, size: 48, grid: { stroke: colour('line'), width: 1 }, values: (_, ticks) => ticks.map(short) },
      ],
      series: [
        { label: 'At', value: (_, t) => (t === null ? '–' : clock(t, 'medium')) },
        ...lines.map((line) => ({
          label: line.label, stroke: colour(line.tone), width: 2, dash: line.dashed ? [5, 5] : [], points: { show: false },
          fill: line.dashed ? undefined : () => `${colour(line.tone)()}1f`, value: (_, v) => (v === null ? '–' : number(v)),
        })),
      ],
    }, [], box.current);
    return () => plot.current.destroy();
  }, []);
  useEffect(() => plot.current.setData([times, ...lines.map((line) => line.values ?? times.map(() => null))]));
  useResize(box, ({ clientWidth }) => plot.current.setSize({ width: clientWidth, height }));
  return html`<div class="chart" ref=${box} role="img" aria-label=${label}></div>`;
}
