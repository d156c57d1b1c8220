// A game's command leads a session, in which a program such as `timeout` may start further process groups.
import { readdirSync, readFileSync } from 'node:fs';

/** The process group of each live process in a session. Only Linux lists them. */
export function groupsIn(session: number): number[] {
  if (process.platform !== 'linux') return [];
  return readdirSync('/proc')
    .filter(Number)
    .flatMap((pid) => {
      try {
        const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
        // The program's name comes before these, and may hold anything.
        const [state, , group, itsSession] = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 4);
        return state !== 'Z' && Number(itsSession) === session ? [Number(group)] : [];
      } catch {
        // It has just ended.
        return [];
      }
    });
}

/** The leader's own group comes last, since the caller may be in it. */
export function signalSession(session: number, signal: NodeJS.Signals): void {
  for (const group of new Set([...groupsIn(session).filter((each) => each !== session), session])) {
    try {
      process.kill(-group, signal);
    } catch {
      // The group is gone already.
    }
  }
}
