import { Composer, Lexer, Parser, type CST } from 'yaml';
import { messageOf, quote, UsherError } from '../../protocol/errors.js';
import { invalidBody } from './exact-json.js';
import { readAsKubernetes } from './kubernetes-yaml.js';
import { oddSpaceHint } from './odd-spaces.js';
import { decodeText } from './text.js';

const MAX_DEPTH = 32;
const MAX_ALIASED_VALUES = 50_000;
/** A token costs a hundred times as much to read as a byte of JSON, and other calls wait meanwhile. */
const MAX_TOKENS = 100_000;

function* boundedTokens(text: string): Generator<CST.Token> {
  const parser = new Parser();
  let count = 0;
  for (const token of new Lexer().lex(text)) {
    if (++count > MAX_TOKENS) throw invalidBody(`has over ${MAX_TOKENS} YAML tokens; send it as JSON`);
    yield* parser.next(token);
    if (parser.stack.length > MAX_DEPTH) throw invalidBody(`is nested over ${MAX_DEPTH} levels deep`);
  }
  yield* parser.end();
}

function onRepeat(key: string): never {
  throw invalidBody(`has the key ${quote(key)} twice`);
}

/** A request body of one document, read as Kubernetes reads YAML. */
export function parseYamlBody(body: Buffer): unknown {
  try {
    const text = decodeText(body, 'it').replace(/\r\n?/g, '\n');
    // The library compares each key with every earlier one.
    const composer = new Composer({ uniqueKeys: false, logLevel: 'error' });
    const documents = [...composer.compose(boundedTokens(text))]
      .map(({ errors: [error], contents }) => {
        if (error)
          throw new Error(
            `${error.message}, on line ${text.slice(0, error.pos[0]).split('\n').length}${oddSpaceHint(text)}`,
          );
        return readAsKubernetes(contents, onRepeat, MAX_ALIASED_VALUES);
      })
      .filter((document) => document !== null);
    if (documents.length > 1) throw invalidBody(`has ${documents.length} YAML documents, and may have one`);
    return documents[0];
  } catch (error) {
    throw error instanceof UsherError ? error : invalidBody(`is not valid YAML: ${messageOf(error)}`);
  }
}
