// Figures and other people's text, as an operator reads them.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat('en', { notation: 'compact', maximumSignificantDigits: 3 });

export const number = (n) => whole.format(n);
export const short = (n) => brief.format(n);
export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;
export const percent = (ratio) => `${Math.round(100 * ratio)}%`;
export const rate = (n) => `${n > 0 && n < 10 ? Math.max(n, 0.1).toFixed(1) : short(Math.round(n))}/s`;

export function size(bytes) {
  const units = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'];
  const power = Math.min(Math.floor(Math.log10(Math.max(bytes, 1)) / 3), units.length - 1);
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${units[power]}`;
}

export function duration(seconds) {
  const [length, unit] = [[86400, 'days'], [3600, 'h'], [60, 'min']].find(([length]) => seconds >= 2 * length) ?? [1, 's'];
  return `${Math.floor(Math.max(seconds + 0.5, 0) / length)} ${unit}`;
}

// since goes by the node's clock, which the browser's may not agree with.
export const since = (time, status) => duration((Date.parse(status.time) - Date.parse(time)) / 1000);

export function forecast(d) {
  if (d.seconds_until_full !== undefined) return `full in ${duration(d.seconds_until_full)}`;
  if (d.seconds_until_drained !== undefined) return `drained in ${duration(d.seconds_until_drained)}`;
  return '';
}

// printable shows the characters that would hide or reorder text.
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu, (c) => `\\u${c.codePointAt(0).toString(16).padStart(4, '0')}`);
