import type { GameServer, Port } from '../../model/game-server.js';
import type { FieldPath, Variable } from '../manifests/pod-template.js';

/** PORT is the first port, and PORT_GAME is the one named "game". */
export const portVariables = (ports: readonly Port[]): Record<string, string> =>
  Object.fromEntries([
    ...ports.slice(0, 1).map(({ port }) => ['PORT', `${port}`] as const),
    ...ports
      .filter(({ name }) => name)
      .map(({ name, port }) => [`PORT_${name.toUpperCase().replace(/\W/g, '_')}`, `${port}`] as const),
  ]);

/** Fills in {port} and {port.NAME}, which every shell leaves alone. ${port} is the shell's own. */
export const withPorts = (command: string, ports: readonly Port[]): string =>
  command.replace(/(?<!\$)\{port(?:\.([^{}\s]+))?\}/gi, (placeholder, wanted?: string) => {
    const found = ports.find(({ name }) => name === (wanted ?? name));
    if (found) return `${found.port}`;
    throw new Error(
      `${placeholder} in --run names no port of the server, which has: ${ports.map(({ name }) => name).join(', ')}`,
    );
  });

/** A container's `env` as the kubelet fills it in. `own` wins, and may be named in a value too. */
export function gameVariables(
  env: readonly Variable[],
  server: GameServer,
  own: Readonly<Record<string, string>>,
): Record<string, string> {
  const fields: Record<FieldPath, string> = {
    'metadata.name': server.name,
    'metadata.namespace': server.namespace,
    'spec.nodeName': server.nodeName,
    'status.hostIP': server.address,
    'status.podIP': server.address,
  };
  const values = new Map(Object.entries(own));
  const expand = (text: string) =>
    text.replace(/\$\$|\$\(([^)]*)\)/g, (whole, name?: string) =>
      name === undefined ? '$' : (values.get(name) ?? whole),
    );
  for (const each of env) {
    if (!Object.hasOwn(own, each.name))
      values.set(each.name, 'value' in each ? expand(each.value) : fields[each.fieldPath]);
  }
  return Object.fromEntries(values);
}
