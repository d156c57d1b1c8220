import { InvalidArgumentError, Option, type Command } from 'commander';
import {
  boolean,
  flagOf,
  readSettings,
  type Kind,
  type Setting,
  type SettingsOf,
  type SettingsTable,
} from '../../app/settings/settings.js';

/** Reads a flag as a setting of this kind would be read. */
export const as =
  <T>(kind: Kind<T>) =>
  (text: string): T => {
    const value = kind.parse(text);
    if (value === undefined) throw new InvalidArgumentError(`It must be ${kind.hint}.`);
    return value;
  };

export const repeated = (text: string, earlier: string[] = []): string[] => [...earlier, text];

export const commaSeparated = (text: string, earlier: string[] = []): string[] => [
  ...earlier,
  ...text.split(',').map((part) => part.trim()),
];

function optionFor(name: string, { kind, help, default: fallback }: Setting<unknown>): Option {
  const value = kind === boolean ? `[${kind.placeholder}]` : `<${kind.placeholder}>`;
  return new Option(`${flagOf(name)} ${value}`, fallback ? `${help} (default: ${fallback})` : help);
}

/** Gives the command a flag for each setting. Returns a function that reads the settings. */
export function addSettings<Table extends SettingsTable>(command: Command, table: Table): () => SettingsOf<Table> {
  const options = new Map(Object.entries(table).map(([name, setting]) => [name, optionFor(name, setting)]));
  for (const option of options.values()) command.addOption(option);
  command.addHelpText('after', '\nEach setting is also an environment variable: --log-level is LOG_LEVEL.');
  const flagFor = (name: string) =>
    (command.getOptionValue(options.get(name)?.attributeName() ?? '') as string | true | undefined)?.toString();
  return () => readSettings(table, flagFor);
}
