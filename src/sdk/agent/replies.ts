import type { Counter, List } from '../../model/game-server.js';
import { recordOf } from '../../store/kubernetes/objects.js';
import type { ServedServer } from './served-server.js';

// One form serves protobuf and REST, which uses the field names of the .proto file and prints int64 as text.

export const counterReply = ({ count, capacity }: Counter) => ({ count: String(count), capacity: String(capacity) });

export const listReply = ({ capacity, values }: List) => ({ capacity: String(capacity), values });

export const serverReply = ({ health, ...server }: ServedServer): object => ({
  object_meta: {
    name: server.name,
    namespace: server.namespace,
    uid: server.uid,
    resource_version: server.version,
    generation: String(server.generation),
    creation_timestamp: String(server.createdAt),
    deletion_timestamp: String(server.deletedAt),
    annotations: Object.fromEntries(server.annotations),
    labels: Object.fromEntries(server.labels),
  },
  spec: {
    health: {
      disabled: health.disabled,
      period_seconds: health.periodSeconds,
      failure_threshold: health.failureThreshold,
      initial_delay_seconds: health.initialDelaySeconds,
    },
  },
  status: {
    state: server.state,
    address: server.address,
    addresses: server.addresses,
    ports: server.ports,
    players: null,
    counters: recordOf(server.counters, counterReply),
    lists: recordOf(server.lists, listReply),
  },
});
