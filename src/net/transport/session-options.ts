const MAX_STREAMS_PER_CONNECTION = 20_000;

const [major = 0, minor = 0] = process.versions.node.split('.').map(Number);

/**
 * How many calls a client may cancel. Beyond that, HTTP/2 ends the connection with an error, and the calls on it are
 * lost with their replies. A matchmaker that cancels many is no attack, but Node lets the limit be raised only from 22.10.
 */
export const CANCELS =
  major > 22 || (major === 22 && minor >= 10)
    ? { burst: MAX_STREAMS_PER_CONNECTION, perSecond: 1000 }
    : { burst: 1000, perSecond: 33 };

export const SESSION_OPTIONS = {
  settings: { maxConcurrentStreams: MAX_STREAMS_PER_CONNECTION },
  maxSessionMemory: 128,
  streamResetBurst: CANCELS.burst,
  streamResetRate: CANCELS.perSecond,
};
