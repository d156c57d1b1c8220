// A replica that stops gives the withdrawals that it owes to one that stays.
import { FORWARDED_FOR_HEADER } from '../../protocol/call-options.js';
import type { OwedWithdrawal } from '../../protocol/generated/usher/v1/OwedWithdrawal.js';
import type { RemoteCluster } from '../../remote/connection.js';
import type { Sender } from '../../remote/sender.js';

const BATCH = 500;
const TIMEOUT_MS = 1500;

/** Each batch goes to the first of `takers` that accepts it. */
export async function handOver(sender: Sender, takers: readonly RemoteCluster[]): Promise<void> {
  let { owed } = sender;
  for (const taker of takers.filter(({ isServing }) => isServing)) {
    while (owed.length > 0) {
      const batch = owed.slice(0, BATCH);
      const withdrawals = batch.map(({ cluster, call: { headers, ...call }, ageMs }) => ({
        ...call,
        cluster: cluster.name,
        clusterId: cluster.id,
        forwardedFor: headers?.[FORWARDED_FOR_HEADER] ?? '',
        ageMs,
      }));
      const context = { deadline: performance.now() + TIMEOUT_MS, patienceMs: () => 0 };
      if (!(await taker.ask('HandOver', { withdrawals }, context).catch(() => undefined))) break;
      for (const { drop } of batch) drop();
      owed = owed.slice(BATCH);
    }
  }
}

export function takeOver(sender: Sender, withdrawals: readonly OwedWithdrawal[]): void {
  for (const each of withdrawals) {
    const { cluster: name = '', clusterId: id = '', namespace = '', idempotencyKey = '', callId = '' } = each;
    const headers = { [FORWARDED_FOR_HEADER]: each.forwardedFor ?? '' };
    sender.takeOver({ name, id }, { namespace, idempotencyKey, callId, headers }, Math.max(0, Number(each.ageMs) || 0));
  }
}
