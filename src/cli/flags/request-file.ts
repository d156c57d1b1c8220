import { readDocuments } from '../../base/parsing/documents.js';
import { requestIn, type Manifest } from '../../input/manifest/allocation-manifest.js';
import { readIsLocal, readOptions } from '../../input/read-options.js';
import { LOCAL_HEADER, OPTION_RULES } from '../../protocol/call-options.js';
import { asOnePlayer } from '../../protocol/pings.js';
import type { AllocateOptions, AllocationRequest } from '../../remote/index.js';

/** The client takes a selector as text. */
function optionsFrom(headers: Manifest['headers']): AllocateOptions {
  if (readIsLocal(headers)) throw new Error(`usher allocate cannot send ${LOCAL_HEADER}`);
  const read = readOptions(headers);
  const given = OPTION_RULES.filter(([, { header }]) => header in headers);
  return {
    ...Object.fromEntries(
      given.map(([name, { header, kind }]) => [name, kind === 'selector' ? headers[header] : read[name]]),
    ),
    ...(read.pings && { pings: [asOnePlayer(read.pings)] }),
  };
}

/** The request in a file, and the options that a GameServerAllocation's annotations set. */
export const readRequestFile = (file: string, namespace: string | undefined) =>
  readDocuments(file, (documents) => {
    const { request, headers }: Manifest & { request: Partial<AllocationRequest> } = requestIn(documents);
    return {
      request: { ...request, namespace: namespace ?? request.namespace ?? 'default' },
      options: optionsFrom(headers),
    };
  });
