// What the SDK's calls need of whoever serves them: the node agent, or `usher dev`.
import type { UsherError } from '../../protocol/errors.js';
import type { Sender } from './callers.js';
import type { Editor } from './editor.js';
import type { HealthCheck } from './health-check.js';
import type { HostNode } from './host-node.js';
import type { Setting } from './lifecycle.js';
import type { ServerRecord } from './record.js';

export interface SdkGame {
  readonly editor: Pick<Editor, 'apply'>;
  readonly record: Pick<ServerRecord, 'owner' | 'current' | 'listeners' | 'view'>;
  readonly healthCheck: HealthCheck;
  readonly setting: Setting;
  /** `cut` is called if the stream must end. Returns a function for when it has closed. */
  openStream(cut: (reason: UsherError) => void): () => void;
}

export interface SdkHost {
  /** The caller's own game, and no other. */
  admit(sender: Sender, kind: 'call' | 'ping'): Promise<SdkGame>;
  node(game: SdkGame): HostNode;
}
