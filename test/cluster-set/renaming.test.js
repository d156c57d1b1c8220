import { expect, it } from 'vitest';
import { PodGroup, PodGroups } from '../../dist/remote/pods/pod-groups.js';

const podOf = (name, id) => ({ home: { name, id, set: 'set' }, state: 'serving', servedAt: 0 });

it('remembers a cluster that has left DNS, but not the name that one had before a rollout', () => {
  const clusters = new PodGroups((home) => new PodGroup(home));
  clusters.update([podOf('derived', 'eu-id'), podOf('us', 'us-id'), podOf('old-release', '')]);
  clusters.update([podOf('eu', 'eu-id'), podOf('another', '')]);
  expect(clusters.known.map(({ name }) => name)).toEqual(['another', 'eu', 'old-release', 'us']);
});
