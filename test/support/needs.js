import { describe, it } from 'vitest';
import { findTool } from '../../scripts/tools.js';

export const CONTROL_PLANE = ['etcd', 'kube-apiserver', 'helm'];

/** A suite that needs real programs. Without them it is skipped, loudly, or fails under CI=true. */
export function describeWith(tools, name, body) {
  const missing = tools.filter((tool) => !findTool(tool));
  if (missing.length === 0) return describe(name, body);
  const reason = `${name}: NOT RUN, because these are missing: ${missing.join(', ')}`;
  console.warn(reason);
  return it.skipIf(process.env.CI !== 'true')(reason, () => {
    throw new Error(reason);
  });
}
