// The log of `usher dev`, for a person.

/** Below a warning, only these are worth a line. */
const SHOWN = [
  'allocate',
  'confirm',
  'release',
  'close',
  'reopen',
  'gave back',
  'reclaimed',
  'reloaded',
  'cluster set',
];
/** Others are for searching a cluster's log. */
const FIELDS = [
  'outcome',
  'key',
  'repeat',
  'listValues',
  'skipped',
  'absent',
  'kept',
  'keptBecause',
  'endsAt',
  'servers',
];
const WARNING_FIELDS = ['address', 'setting', 'annotation', 'field', 'file', 'problem', 'cluster', 'state'];

const textOf = (value: unknown): string =>
  typeof value === 'string' && /^[!-~]+$/.test(value) ? value : JSON.stringify(value);

/** One JSON line as one line of words, or as nothing. */
export function readable(json: string): string {
  const line = JSON.parse(json) as Partial<Record<string, string>>;
  const { time = '', severity, message = '', code = 'OK', server, client, cause } = line;
  if (severity === 'info' && !SHOWN.includes(message)) return '';
  const details = [...FIELDS, ...WARNING_FIELDS].flatMap((name) => (line[name] ? `${name} ${textOf(line[name])}` : []));
  const words = [
    new Date(time).toTimeString().slice(0, 8),
    severity === 'info' ? message : `${severity ?? ''}: ${message}`,
    code !== 'OK' && code,
    server,
    client && `for ${textOf(client)}`,
    details.length > 0 && `(${details.join(', ')})`,
  ];
  return `${words.filter(Boolean).join(' ')}${cause ? `: ${cause.replaceAll('\n', ' ')}` : ''}\n`;
}
