import { onTestFinished } from 'vitest';
import { podOf } from './helm.js';
import { launch, untilRunning, USE_SYSTEM_CAS, USHER } from './processes.js';
import { logLines } from './replica.js';

/** Runs the issuer as its Deployment says, with its own rights. It looks at the Secrets more often than in a Pod. */
export async function startIssuer(cluster, namespace, { isReady = true } = {}) {
  const deployment = await cluster.must('GET', `/apis/apps/v1/namespaces/${namespace}/deployments/usher-issuer`);
  const { args, env } = await podOf(cluster, deployment);
  const own = { BIND_ADDRESS: '127.0.0.1', METRICS_PORT: '0', CHECK_INTERVAL: '200ms' };
  const child = launch(process.execPath, [USE_SYSTEM_CAS, USHER, ...args], { env: { ...env, ...own } });
  onTestFinished(() => child.stop());
  const logs = () => logLines(child);
  await untilRunning(child, 'the issuer', () =>
    logs().some(({ message }) => message === (isReady ? 'ready' : 'not ready')),
  );
  return { child, logs };
}
