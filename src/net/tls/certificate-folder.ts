import { execFileSync } from 'node:child_process';
import { randomBytes, X509Certificate } from 'node:crypto';
import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import path from 'node:path';
import { decodeText } from '../../base/parsing/text.js';
import { messageOf } from '../../protocol/errors.js';
import { checkCa, issue, type KeyPair, type Order } from './issue.js';
import { naming, parseCertificates } from './pem.js';

const CA_DAYS = 3650;
const PRIVATE = 0o600;
const LOCK_RETRIES = { retries: 200, factor: 1, minTimeout: 100 };

const textOf = (file: string): string => decodeText(readFileSync(file));

/** Windows ignores a file's mode, and gives it its folder's readers. */
function keepFromOtherUsers(file: string): void {
  // eslint-disable-next-line no-restricted-properties -- They only say where Windows is, and who runs it.
  const { SystemRoot = 'C:\\Windows', USERDOMAIN } = process.env;
  const user = path.win32.join(USERDOMAIN ?? '', userInfo().username);
  try {
    execFileSync(path.join(SystemRoot, 'System32', 'icacls.exe'), [file, '/inheritance:r', '/grant:r', `${user}:F`], {
      stdio: 'pipe',
    });
  } catch (error) {
    rmSync(file);
    throw new Error(
      `a key in ${path.dirname(file)} cannot be made private, so use a folder on NTFS: ${messageOf(error)}`,
      { cause: error },
    );
  }
}

/** Written beside its target and renamed, so that a running server never reads half a file, and no old mode survives. */
function put(file: string, content: string, mode: number): void {
  mkdirSync(path.dirname(file), { recursive: true });
  const draft = `${file}.${randomBytes(4).toString('hex')}.tmp`;
  writeFileSync(draft, '', { mode, flag: 'wx' });
  if (mode === PRIVATE && process.platform === 'win32') keepFromOtherUsers(draft);
  writeFileSync(draft, content);
  renameSync(draft, file);
}

/** A CA and what it issued, laid out so that each folder can be used, or turned into a Secret, as it is. */
export class CertificateFolder {
  readonly serverDir: string;
  readonly clientCaDir: string;
  private readonly caCert: string;
  private readonly caKey: string;

  constructor(readonly root: string) {
    this.serverDir = path.join(root, 'server');
    this.clientCaDir = path.join(root, 'client-ca');
    this.caCert = path.join(root, 'ca.crt');
    this.caKey = path.join(root, 'ca.key');
  }

  get hasCa(): boolean {
    return existsSync(this.caCert) || existsSync(this.caKey);
  }

  clientDir(name: string): string {
    return path.join(this.root, 'clients', name);
  }

  /** The certificate in a server or client folder, if this CA issued it. */
  issuedIn(dir: string): X509Certificate | undefined {
    if (!['tls.crt', 'tls.key', 'ca.crt'].every((name) => existsSync(path.join(dir, name)))) return undefined;
    const file = path.join(dir, 'tls.crt');
    const [certificate] = naming(file, () => parseCertificates(textOf(file)));
    return certificate?.verify(new X509Certificate(this.ca().cert).publicKey) ? certificate : undefined;
  }

  /** Runs `write` while no other process writes here. Otherwise two that start together would each make a CA. */
  async exclusively(write: () => void): Promise<void> {
    const { lock } = await import('proper-lockfile');
    mkdirSync(this.root, { recursive: true });
    const unlock = await lock(this.root, { lockfilePath: path.join(this.root, '.lock'), retries: LOCK_RETRIES });
    try {
      write();
    } finally {
      await unlock();
    }
  }

  /** Replaces whatever `dir` holds, and creates the CA if there is none. */
  issueInto(dir: string, order: Omit<Order, 'issuer'>): void {
    const issuer = this.ca();
    const { cert, key } = issue({ ...order, issuer });
    put(path.join(dir, 'tls.key'), key, PRIVATE);
    put(path.join(dir, 'tls.crt'), cert, 0o644);
    put(path.join(dir, 'ca.crt'), issuer.cert, 0o644);
    if (!existsSync(path.join(this.clientCaDir, 'ca.crt')))
      put(path.join(this.clientCaDir, 'ca.crt'), issuer.cert, 0o644);
  }

  private ca(): KeyPair {
    if (!this.hasCa) {
      const { cert, key } = issue({
        role: 'ca',
        commonName: `Usher CA ${randomBytes(4).toString('hex')}`,
        days: CA_DAYS,
      });
      put(this.caKey, key, PRIVATE);
      put(this.caCert, cert, 0o644);
      put(path.join(this.clientCaDir, 'ca.crt'), cert, 0o644);
    }
    const missing = [this.caCert, this.caKey].find((file) => !existsSync(file));
    if (missing) throw new Error(`${missing} is missing, so this CA cannot issue; restore it or use another folder`);
    try {
      const pair = { cert: textOf(this.caCert), key: textOf(this.caKey) };
      checkCa(pair);
      return pair;
    } catch (error) {
      throw new Error(`the CA in ${this.root} cannot issue: ${messageOf(error)}`, { cause: error });
    }
  }
}
