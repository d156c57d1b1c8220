import { Option, type Command } from 'commander';
import { oneOf } from '../../app/settings/settings.js';
import { quote } from '../../protocol/errors.js';
import { parseLabelSelector } from '../../input/label-selector.js';
import { FLEET_LABEL } from '../../model/game-server.js';
import type { AllocateOptions, AllocationRequest, Selector } from '../../remote/index.js';
import { as, repeated } from './flags.js';

export interface RequestFlags {
  readonly file?: string;
  readonly namespace?: string;
  readonly fleet?: string;
  readonly selector?: string[];
  readonly state?: 'ready' | 'allocated';
  readonly available?: string[];
  readonly scheduling?: 'packed' | 'distributed';
  readonly label?: string[];
  readonly annotation?: string[];
  readonly increment?: string[];
  readonly decrement?: string[];
  readonly add?: string[];
  readonly remove?: string[];
  readonly multiCluster?: boolean;
}

export function addRequestFlags(command: Command): void {
  const notWithFile = (option: Option) => command.addOption(option.conflicts('file'));
  const each = (flags: string, help: string) =>
    notWithFile(new Option(flags, `${help} (repeatable)`).argParser(repeated));
  command.option(
    '-f, --file <file>',
    'an AllocationRequest or a GameServerAllocation, in JSON or YAML; - for standard input',
  );
  command.option('-n, --namespace <name>', "the servers' namespace (default: the file's, or default)");
  notWithFile(new Option('--fleet <name>', 'only servers of this fleet'));
  each('-l, --selector <labels>', 'a label selector such as mode=ctf; several are tried in order');
  notWithFile(
    new Option('--state <ready|allocated>', 'the state to match (default: ready)').argParser(
      as(oneOf('ready', 'allocated')),
    ),
  );
  each('--available <counter=n>', 'only servers with at least this much room in a counter');
  notWithFile(
    new Option('--scheduling <packed|distributed>', 'default: packed').argParser(as(oneOf('packed', 'distributed'))),
  );
  each('--label <key=value>', 'a label to set');
  each('--annotation <key=value>', 'an annotation to set');
  each('--increment <counter=n>', 'add to a counter');
  each('--decrement <counter=n>', 'subtract from a counter');
  each('--add <list=value>', 'add a value to a list');
  each('--remove <list=value>', 'delete a value from a list');
  notWithFile(new Option('--multi-cluster', "follow the namespace's allocation policies"));
}

function pairs(flag: string, texts: readonly string[] = []): [string, string][] {
  return texts.map((text) => {
    const at = text.indexOf('=');
    if (at < 1) throw new Error(`${flag} takes key=value, not ${quote(text)}`);
    return [text.slice(0, at), text.slice(at + 1)];
  });
}

function record<V>(flag: string, entries: readonly (readonly [string, V])[]): Record<string, V> {
  const twice = entries.find(([key], index) => entries.findIndex(([other]) => other === key) !== index);
  if (twice) throw new Error(`${flag}: ${quote(twice[0])} is given twice`);
  return Object.fromEntries(entries);
}

function selectorsFrom({ fleet, selector = [''], state, available }: RequestFlags): Selector[] {
  return selector.map((text): Selector => ({
    matchLabels: fleet === undefined ? {} : { [FLEET_LABEL]: fleet },
    matchExpressions: parseLabelSelector(text, '--selector').map(({ key, operator, values }) => {
      if (operator === 'Gt' || operator === 'Lt') throw new Error('--selector: the allocation API has no < or >');
      return { key, operator, values: [...values] };
    }),
    gameServerState: state === 'allocated' ? 'ALLOCATED' : 'READY',
    counters: record(
      '--available',
      pairs('--available', available).map(([key, minAvailable]) => [key, { minAvailable }]),
    ),
  }));
}

function requestFromFlags(flags: RequestFlags): AllocationRequest {
  const moves = (action: 'Increment' | 'Decrement', texts: string[] | undefined) =>
    pairs(`--${action.toLowerCase()}`, texts).map(([key, amount]) => [key, { action, amount }] as const);
  const [added, removed] = [pairs('--add', flags.add), pairs('--remove', flags.remove)];
  const valuesOf = (all: [string, string][], list: string) =>
    all.flatMap(([key, value]) => (key === list ? [value] : []));
  return {
    namespace: flags.namespace ?? 'default',
    gameServerSelectors: selectorsFrom(flags),
    scheduling: flags.scheduling === 'distributed' ? 'Distributed' : 'Packed',
    metadata: {
      labels: record('--label', pairs('--label', flags.label)),
      annotations: record('--annotation', pairs('--annotation', flags.annotation)),
    },
    counters: record('--increment or --decrement', [
      ...moves('Increment', flags.increment),
      ...moves('Decrement', flags.decrement),
    ]),
    lists: Object.fromEntries(
      [...added, ...removed].map(([list]) => [
        list,
        { addValues: valuesOf(added, list), deleteValues: valuesOf(removed, list) },
      ]),
    ),
    multiClusterSetting: { enabled: flags.multiCluster ?? false },
  };
}

/** The client checks the result's shape, and the server its meaning. */
export async function callFrom(flags: RequestFlags): Promise<{ request: AllocationRequest; options: AllocateOptions }> {
  if (flags.file === undefined) return { request: requestFromFlags(flags), options: {} };
  const { readRequestFile } = await import('./request-file.js');
  return readRequestFile(flags.file, flags.namespace);
}
