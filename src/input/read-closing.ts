import { quote } from '../protocol/errors.js';
import type { Field } from '../base/parsing/field.js';
import { isSubdomain } from '../model/labels.js';
import type { Closing } from '../model/request.js';
import { readNamespace } from './read-request.js';

export function readClosing(request: Field): Closing {
  request.only(['namespace', 'gameServerName', 'nodeName', 'undo']);
  const [server, node] = [request.get('gameServerName'), request.get('nodeName')];
  if (Boolean(server.string()) === Boolean(node.string())) throw server.invalid('give either this or nodeName');
  const named = server.string() ? server : node;
  const name = named.string();
  if (!isSubdomain(name)) throw named.invalid(`${quote(name)} is not a valid name`);
  return {
    namespace: readNamespace(request.get('namespace')),
    target: named === server ? { server: name } : { node: name },
    isClosed: !request.get('undo').boolean(),
  };
}
