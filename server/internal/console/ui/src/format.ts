export const whole = (n: number) => Math.round(n).toLocaleString("en-US");

export const counted = (n: number, one: string, many = `${one}s`) => `${whole(n)} ${n === 1 ? one : many}`;

export const entityCount = (n: number) => counted(n, "entity", "entities");

const brief = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

export const rate = (n: number) => `${brief.format(Math.round(n * 100) / 100)}/s`;

export const duration = (seconds: number) => (seconds < 1 ? `${brief.format(seconds * 1000)} ms` : `${brief.format(seconds)} s`);

export function size(bytes: number | null) {
  if (bytes === null) return "unknown";
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10));
  const scaled = bytes / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

export const clock = (milliseconds: number) => new Date(milliseconds).toLocaleTimeString("en-GB");

/** A moment of an earlier day has its date too. */
export function when(milliseconds: number) {
  const moment = new Date(milliseconds);
  const today = moment.toDateString() === new Date().toDateString();
  return today
    ? clock(milliseconds)
    : `${moment.toLocaleDateString("en-GB", { day: "numeric", month: "short" })} ${clock(milliseconds)}`;
}

export const percent = (share: number) => `${brief.format(Math.round(share * 1000) / 10)}%`;

/** Shortens a time that the server gave, to the second or the millisecond. */
export const utc = (time: string, fine = false) =>
  time &&
  new Date(time)
    .toISOString()
    .slice(0, fine ? 23 : 19)
    .replace("T", " ");
