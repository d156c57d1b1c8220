// Straight to a control plane's etcd, for what would be slow or impossible through its API server.
import { send } from './http.js';
import { base64 } from './policies.js';

/** etcd takes 128 operations and 1.5 MiB at most. */
const OPERATIONS_PER_TRANSACTION = 50;
const EVERYTHING = { key: base64('/registry/'), range_end: base64('/registry0'), keys_only: true };

export function etcdAt(url) {
  async function call(operation, body) {
    const reply = await send(`${url}/v3/kv/${operation}`, { body });
    if (reply.status !== 200) throw new Error(`etcd: ${reply.status} ${reply.text}`);
    return reply.json;
  }
  async function inTransactions(operations) {
    while (operations.length > 0) await call('txn', { success: operations.splice(0, OPERATIONS_PER_TRANSACTION) });
  }
  return {
    /** Takes pairs of a key and the object to store as JSON. */
    put: (pairs) =>
      inTransactions(
        pairs.map(([key, value]) => ({ requestPut: { key: base64(key), value: base64(JSON.stringify(value)) } })),
      ),
    revision: async () => Number((await call('range', { key: base64('none') })).header.revision),
    async deleteAllMadeAfter(revision) {
      const { kvs = [] } = await call('range', { ...EVERYTHING, min_create_revision: revision + 1 });
      await inTransactions(kvs.map(({ key }) => ({ requestDeleteRange: { key } })));
    },
  };
}
