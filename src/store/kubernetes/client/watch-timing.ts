/** How long one watch request runs, and when it is taken to have gone silent. */
export interface WatchTiming {
  /** The API server ends the watch after this long. */
  readonly seconds: number;
  readonly silenceMs: number;
}

export const PING_EVERY_MS = 10_000;
const SILENCE_GRACE_MS = 4000;

const between = (least: number, most: number): number => least + Math.floor(Math.random() * (most - least));

/** A watch that outlasts its own end has gone silent. This also shows up an API server that only answers pings. */
export function briefWatch(): WatchTiming {
  const seconds = between(15, 20);
  return { seconds, silenceMs: seconds * 1000 + SILENCE_GRACE_MS };
}

/** As long as client-go's, for a process that runs on every node. Each event and each answered ping ends a silence. */
export const lastingWatch = (): WatchTiming => ({
  seconds: between(300, 600),
  silenceMs: 2 * PING_EVERY_MS + SILENCE_GRACE_MS,
});
