// The references of settings and Helm values, from the tables and comments that define them.
import { readFileSync } from 'node:fs';
import path from 'node:path';
import { format, resolveConfig } from 'prettier';
import { isMap, parseDocument } from 'yaml';
import { ISSUER_SETTINGS } from '../../dist/app/settings/issuer-settings.js';
import { AGENT_SETTINGS, RELAY_SETTINGS } from '../../dist/app/settings/sdk-settings.js';
import { CLUSTER_SETTINGS, PROCESS_SETTINGS, SERVE_SETTINGS } from '../../dist/app/settings/server-settings.js';
import { ROOT } from './protos.js';

const MARK = '<!-- "npm run generate" writes the rest. -->';
const code = (text) => `\`${text}\``;
const escaped = (text) => text.replace(/[*<|]/g, '\\$&');

/** Keeps the page's own text, up to the mark. */
async function withReference(name, sections) {
  const filepath = path.join(ROOT, name);
  const [own] = readFileSync(filepath, 'utf8').split(MARK);
  return format([own + MARK, ...sections].join('\n\n'), { ...(await resolveConfig(filepath)), filepath });
}

function settingsSection(title, table, shared = {}) {
  const own = Object.entries(table).filter(([name, setting]) => shared[name] !== setting);
  const lines = [...new Set(own.map(([, setting]) => setting))].map((setting) => {
    const names = own.filter(([, each]) => each === setting).map(([name]) => code(name));
    return `- ${names.join(', ')}${setting.default ? ` (${code(setting.default)})` : ''}: ${escaped(setting.help)}.`;
  });
  return `## ${title}\n\n${lines.join('\n')}`;
}

export function settingsPage(name) {
  const shared = { ...PROCESS_SETTINGS, ...CLUSTER_SETTINGS };
  const commands = { serve: SERVE_SETTINGS, issuer: ISSUER_SETTINGS, agent: AGENT_SETTINGS, relay: RELAY_SETTINGS };
  return withReference(name, [
    settingsSection('usher serve, issuer and agent', shared),
    ...Object.entries(commands).map(([command, table]) => settingsSection(`usher ${command}`, table, shared)),
  ]);
}

function* valueRows(map, prefix) {
  for (const [index, { key, value }] of map.items.entries()) {
    const name = `${prefix}${key.value}`;
    // The comment before a map's first key belongs to the map.
    const comment = key.commentBefore ?? (index === 0 && map.commentBefore);
    const meaning = escaped((comment || '').replaceAll('\n', '').trim());
    const isGroup = isMap(value) && value.items.length > 0;
    if (!isGroup || meaning) yield `| ${code(name)} | ${isGroup ? '' : code(JSON.stringify(value))} | ${meaning} |`;
    if (isGroup) yield* valueRows(value, `${name}.`);
  }
}

export function valuesPage(name) {
  const { contents } = parseDocument(readFileSync(path.join(ROOT, 'charts/usher/values.yaml'), 'utf8'));
  const rows = ['| Value | Default | Meaning |', '|-|-|-|', ...valueRows(contents, '')];
  return withReference(name, ['## Values', rows.join('\n')]);
}
