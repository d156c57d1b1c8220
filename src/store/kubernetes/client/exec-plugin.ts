import { once } from 'node:events';
import path from 'node:path';
import { text } from 'node:stream/consumers';
import { isatty } from 'node:tty';
import { messageOf, printable, quote } from '../../../protocol/errors.js';
import { Field } from '../../../base/parsing/field.js';
import type { Entry } from './kubeconfig.js';

const VERSIONS = ['client.authentication.k8s.io/v1', 'client.authentication.k8s.io/v1beta1'];
const MODES = ['IfAvailable', 'Never', 'Always'] as const;

/** What one run of a plugin gave. Whatever it left out is empty. */
export interface Issued {
  readonly token: string;
  readonly cert: string;
  readonly key: string;
  /** In milliseconds since 1970, or Infinity. */
  readonly expiresAt: number;
}

/** A kubeconfig's `exec`: a program that prints credentials. */
export class ExecPlugin {
  private readonly command: string;
  private readonly args: string[];
  private readonly env: Record<string, string>;
  private readonly apiVersion: string;
  private readonly mode: (typeof MODES)[number];
  private readonly installHint: string;
  private readonly cluster: object | undefined;

  /** `cluster` is what the plugin is told, if it asks to be. */
  constructor({ fields, dir }: Entry, cluster: object) {
    const command = fields.get('command').string();
    if (!command) throw fields.invalid('needs a command');
    this.command = command === path.basename(command) ? command : path.resolve(dir, command);
    this.args = fields.get('args').strings();
    const variables = fields.get('env').list();
    this.env = Object.fromEntries(variables.map((each) => [each.get('name').string(), each.get('value').string()]));
    this.apiVersion = fields.get('apiVersion').enum(VERSIONS);
    const mode = fields.get('interactiveMode');
    this.mode = mode.string() ? mode.enum(MODES) : 'IfAvailable';
    this.installHint = printable(fields.get('installHint').string().trim());
    this.cluster = fields.get('provideClusterInfo').boolean() ? cluster : undefined;
  }

  async run(): Promise<Issued> {
    try {
      return await this.decode(await this.output());
    } catch (error) {
      const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
      const cause = isMissing ? `it is not installed${this.installHint && `. ${this.installHint}`}` : messageOf(error);
      throw new Error(`the credential plugin ${this.command} failed: ${cause}`, { cause: error });
    }
  }

  /** There is no time limit, because someone may be signing in. */
  private async output(): Promise<string> {
    const interactive = this.mode !== 'Never' && isatty(0);
    if (this.mode === 'Always' && !interactive)
      throw new Error('its interactiveMode is Always, and standard input is not a terminal');
    const info = { kind: 'ExecCredential', apiVersion: this.apiVersion, spec: { cluster: this.cluster, interactive } };
    // Unlike Node's own, it finds and quotes for a .cmd file on Windows.
    const { default: spawn } = await import('cross-spawn');
    const child = spawn(this.command, this.args, {
      // eslint-disable-next-line no-restricted-properties -- Handed on unread, as to any child.
      env: { ...process.env, ...this.env, KUBERNETES_EXEC_INFO: JSON.stringify(info) },
      stdio: [interactive ? 'inherit' : 'ignore', 'pipe', 'inherit'],
    });
    const stop = () => child.kill();
    process.once('exit', stop);
    const [output] = await Promise.all([child.stdout ? text(child.stdout) : '', once(child, 'close')]).finally(() =>
      process.off('exit', stop),
    );
    if (child.exitCode !== 0) throw new Error(child.signalCode ?? `exit code ${String(child.exitCode)}`);
    return output;
  }

  /** kubectl takes YAML too. A parser's message is left out, because it could quote a secret. */
  private async decode(output: string): Promise<Issued> {
    const { parseDocuments } = await import('../../../base/parsing/documents.js');
    let reply: Field, status: Field;
    try {
      reply = new Field(parseDocuments(Buffer.from(output))[0], 'json');
      status = reply.get('status');
    } catch {
      throw new Error('what it printed is not an ExecCredential');
    }
    const version = reply.get('apiVersion').string();
    if (version && version !== this.apiVersion)
      throw new Error(`it answered with ${quote(version)}, and the kubeconfig asks for ${this.apiVersion}`);
    const token = status.get('token').string();
    const [cert, key] = [status.get('clientCertificateData').string(), status.get('clientKeyData').string()];
    if (!cert !== !key || !(token || cert)) throw new Error('it must give a token, or both a certificate and its key');
    const expiry = status.get('expirationTimestamp');
    const expiresAt = expiry.isAbsent ? Infinity : new Date(expiry.value as string).getTime();
    if (Number.isNaN(expiresAt)) throw expiry.invalid('must be a time');
    return { token, cert, key, expiresAt };
  }
}
