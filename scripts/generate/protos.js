import path from 'node:path';
import protobuf from 'protobufjs';

export const ROOT = path.join(import.meta.dirname, '..', '..');

/** With their comments. */
export function loadProtos() {
  const root = new protobuf.Root();
  root.resolvePath = (_origin, file) => path.join(ROOT, 'proto', file);
  root.loadSync('usher/v1/usher.proto', { keepCase: true, alternateCommentMode: true }).resolveAll();
  return root;
}

export const methodOf = (protos, call) =>
  protos.lookupService(call === 'Allocate' ? 'allocation.AllocationService' : 'usher.v1.Usher').methods[call];
