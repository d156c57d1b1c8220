import { expect, it } from 'vitest';
import { Clusters } from '../../dist/remote/pods/clusters.js';

const podOf = (name, id) => ({ home: { name, id, set: 'set' }, state: 'serving', servedAt: 0 });

it('remembers a cluster that has left DNS, but not the name that one had before a rollout', () => {
  const clusters = new Clusters();
  clusters.update([podOf('derived', 'eu-id'), podOf('us', 'us-id'), podOf('old-release', '')]);
  clusters.update([podOf('eu', 'eu-id'), podOf('another', '')]);
  expect(clusters.known.map(({ name }) => name)).toEqual(['another', 'eu', 'old-release', 'us']);
});
