import { randomUUID } from 'node:crypto';
import fs from 'node:fs';
import path from 'node:path';
import { issue, newKey } from '../../dist/net/tls/issue.js';
import { writeFiles } from './processes.js';

/** A key takes a noticeable time to make, so a run has one for each role, such as all its servers. */
export const sharedKey = (role) => (process.env[`TEST_KEY_${role}`] ??= newKey());
const leaf = (order) => issue({ ...order, days: 90 }, sharedKey(order.role));
const CA = { role: 'ca', commonName: 'test CA', days: 90 };

/** Its name is its own, so no other CA of that role vouches for its certificates. */
export const caWithSharedKey = (role) => issue({ ...CA, commonName: `test CA ${randomUUID()}` }, sharedKey(role));

/** A CA, with one server and one client certificate. */
export function createPki(serverNames = [], ca = issue(CA)) {
  const server = (names) => leaf({ role: 'server', commonName: 'server', names, issuer: ca });
  const client = (commonName, names) => ({
    ca: ca.cert,
    ...leaf({ role: 'client', commonName, names, issuer: ca }),
  });
  const made = {};
  return {
    ca,
    issueServer: server,
    issueClient: client,
    get server() {
      return (made.server ??= server(['127.0.0.1', 'usher.test', ...serverNames]));
    },
    get client() {
      return (made.client ??= client('matchmaker'));
    },
  };
}

export const tlsFiles = ({ cert, key, ca }) => ({ 'tls.crt': cert, 'tls.key': key, ...(ca && { 'ca.crt': ca }) });

/** Lays files out as the kubelet does for a Secret volume, and swaps them in the same way on later calls. */
export function mountSecret(files, volume = writeFiles({})) {
  const inVolume = (name) => path.join(volume, name);
  const generation = writeFiles(files, fs.mkdtempSync(inVolume('..gen')));
  fs.symlinkSync(path.basename(generation), inVolume('..next'));
  fs.renameSync(inVolume('..next'), inVolume('..data'));
  const visible = new Set(fs.readdirSync(volume).filter((name) => !name.startsWith('..')));
  for (const name of Object.keys(files)) if (!visible.delete(name)) fs.symlinkSync(`..data/${name}`, inVolume(name));
  for (const name of visible) fs.unlinkSync(inVolume(name));
  return volume;
}
