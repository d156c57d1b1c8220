import type { Metadata } from '@grpc/grpc-js';
import type { Answer } from '../../routing/cluster.js';

export interface PodAnswer<Reply> extends Answer<Reply> {
  readonly headers: Metadata | undefined;
}

export const headerIn = (headers: Metadata | undefined, name: string): string => String(headers?.get(name)[0] ?? '');
