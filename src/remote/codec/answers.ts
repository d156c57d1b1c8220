import type { Metadata } from '@grpc/grpc-js';
import type { UsherError } from '../../protocol/errors.js';

export interface Answer<Reply> {
  readonly reply: Reply;
  /** That of the Pod that answered. Empty if it sent none. */
  readonly cluster: string;
  /** The cluster of the server in the reply, if the Pod names one. */
  readonly sourceCluster: string;
  /** That Pod's. */
  readonly address: string;
  readonly headers: Metadata | undefined;
}

export interface Answers<Reply> {
  readonly answers: Answer<Reply>[];
  readonly failures: Map<string, UsherError>;
}

export const headerIn = (headers: Metadata | undefined, name: string): string => String(headers?.get(name)[0] ?? '');
