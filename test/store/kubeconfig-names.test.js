import { expect, it } from 'vitest';
import { loadKubeconfig } from '../../dist/store/kubernetes/client/kubeconfig.js';
import { writeFiles } from '../support/processes.js';

const contexts = [{ name: 'eu', context: { cluster: 'europe' } }];

it.each([
  ['us', 'no context "us", only eu'],
  ['eu', 'needs a cluster "europe"'],
  ['', 'no current context'],
])('names what a kubeconfig lacks for the current context %j', async (current, problem) => {
  const dir = writeFiles({ config: JSON.stringify({ contexts, 'current-context': current }) });
  await expect(loadKubeconfig(`${dir}/config`)).rejects.toThrow(problem);
});
