import { invalid, quote } from '../../protocol/errors.js';
import type { Field } from '../../base/parsing/field.js';
import { allocate, end, ready, reserve, setMetadata } from './lifecycle.js';
import { counterReply, listReply, serverReply } from './replies.js';
import type { SdkGame } from './sdk-host.js';
import type { Edit } from './served-server.js';
import { addListValue, counterOf, listOf, removeListValue, updateCounter, updateList } from './tallies.js';

const LONGEST_RESERVATION_SECONDS = 100n * 365n * 86_400n;

export type Method = (game: SdkGame, request: Field) => Promise<object>;

const editing =
  (editFor: (game: SdkGame, request: Field) => Edit): Method =>
  async (game, request) => {
    await game.editor.apply(editFor(game, request));
    return {};
  };

const metadataSetter = (kind: 'labels' | 'annotations') =>
  editing((_game, request) => setMetadata(kind, request.get('key').string(), request.get('value').string()));

function reservedUntil(request: Field): number | undefined {
  const seconds = request.get('seconds').int64();
  return seconds > 0n && seconds < LONGEST_RESERVATION_SECONDS ? Date.now() + Number(seconds) * 1000 : undefined;
}

export const LIFECYCLE_METHODS = {
  Ready: editing(({ setting }) => ready(setting)),
  Allocate: editing(({ setting }) => allocate(setting, new Date().toISOString())),
  Reserve: editing(({ setting }, request) => reserve(setting, reservedUntil(request))),
  Shutdown: editing(() => end('Shutdown')),
  SetLabel: metadataSetter('labels'),
  SetAnnotation: metadataSetter('annotations'),
  GetGameServer: async ({ record }) => serverReply(await record.view()),
} satisfies Record<string, Method>;

const editList = async ({ editor }: SdkGame, name: string, edit: Edit) => ({
  name,
  ...listReply(listOf(await editor.apply(edit), name)),
});

const listValueEditor =
  (editFor: (name: string, value: string) => Edit): Method =>
  (game, request) => {
    const name = request.get('name').string();
    return editList(game, name, editFor(name, request.get('value').string()));
  };

export const TALLY_METHODS = {
  async GetCounter({ record }, request) {
    const name = request.get('name').string();
    return { name, ...counterReply(counterOf(await record.view(), name)) };
  },

  async UpdateCounter({ editor }, request) {
    const field = request.get('counterUpdateRequest');
    const name = field.get('name').string();
    const [count, capacity] = ['count', 'capacity'].map((key) => field.get(key).unwrap()?.int64());
    const countDiff = field.get('countDiff').int64();
    if (count === undefined && capacity === undefined && countDiff === 0n)
      throw field.invalid('needs count, capacity or countDiff');
    return {
      name,
      ...counterReply(counterOf(await editor.apply(updateCounter(name, { count, capacity, countDiff })), name)),
    };
  },

  async GetList({ record }, request) {
    const name = request.get('name').string();
    return { name, ...listReply(listOf(await record.view(), name)) };
  },

  async UpdateList(game, request) {
    const list = request.get('list');
    const name = list.get('name').string();
    const masked = request.get('update_mask').get('paths').strings();
    // The Node SDK sends an empty mask, which by convention means the fields that are set.
    const isSet = { capacity: list.get('capacity').int64() !== 0n, values: list.get('values').list().length > 0 };
    const paths = masked.length > 0 ? masked : (['capacity', 'values'] as const).filter((key) => isSet[key]);
    const unknown = paths.find((path) => !['name', 'capacity', 'values'].includes(path));
    if (unknown !== undefined || paths.length === 0) {
      throw invalid(
        'update_mask',
        `must name capacity or values${unknown === undefined ? '' : `, not ${quote(unknown)}`}`,
      );
    }
    const capacity = paths.includes('capacity') ? list.get('capacity').int64() : undefined;
    const values = paths.includes('values') ? list.get('values').strings() : undefined;
    return editList(game, name, updateList(name, { capacity, values }));
  },

  AddListValue: listValueEditor(addListValue),
  RemoveListValue: listValueEditor(removeListValue),
} satisfies Record<string, Method>;
