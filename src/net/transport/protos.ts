import { isUtf8 } from 'node:buffer';
import { fileURLToPath } from 'node:url';
import type { MethodDefinition } from '@grpc/grpc-js';
import protobuf from 'protobufjs';
import { messageOf, UsherError } from '../../protocol/errors.js';
import { Field } from '../../base/parsing/field.js';

export const protoPath = (file: string): string => fileURLToPath(new URL(`../../../proto/${file}`, import.meta.url));

/** The stock reader shortens a string that overruns its message, and repairs bad UTF-8. Either would change a request. */
class StrictReader extends protobuf.BufferReader {
  override string(): string {
    const bytes = this.bytes() as Buffer;
    if (!isUtf8(bytes)) throw new Error('a string is not UTF-8');
    return bytes.toString();
  }
}

function partOf(whole: protobuf.Type, names: readonly string[]): protobuf.Type {
  const fields = Object.entries(whole.toJSON().fields).filter(([name]) => names.includes(name));
  const part = protobuf.Type.fromJSON(`PartOf${whole.name}`, { fields: Object.fromEntries(fields) });
  whole.add(part).resolveAll();
  return part;
}

/** Its messages are bytes until a handler reads them. */
export type RawMethod = MethodDefinition<Buffer, object>;

/** Some of the .proto files, loaded. */
export class Protos {
  private readonly root = new protobuf.Root();

  constructor(files: string[]) {
    this.root.resolvePath = (_origin, target) => protoPath(target);
    this.root.loadSync(files, { keepCase: true }).resolveAll();
  }

  /** Its handlers get a request's bytes, so that they can refuse a bad one in their own words. */
  service(name: string): Record<string, RawMethod> {
    const same = (bytes: Buffer) => bytes;
    const methods = this.root.lookupService(name).methodsArray.map((method): [string, RawMethod] => {
      const reply = method.resolvedResponseType as protobuf.Type;
      return [
        method.name,
        {
          path: `/${name}/${method.name}`,
          requestStream: method.requestStream === true,
          responseStream: method.responseStream === true,
          requestSerialize: same,
          requestDeserialize: same,
          responseSerialize: (message) => reply.encode(reply.fromObject(message)).finish() as Buffer,
          responseDeserialize: (bytes) => reply.decode(bytes),
        },
      ];
    });
    return Object.fromEntries(methods);
  }

  /** With `only`, the other fields are skipped unread. */
  requestReader(service: string, method: string, only?: readonly string[]): (bytes: Buffer) => Field {
    const whole = this.root.lookupService(service).methods[method]?.resolvedRequestType;
    if (!whole) throw new Error(`${service} has no method ${method}`);
    const type = only ? partOf(whole, only) : whole;
    return (bytes) => {
      try {
        return new Field(type.decode(new StrictReader(bytes)), 'protobuf');
      } catch (error) {
        const message = `the request is not a valid ${type.name}: ${messageOf(error)}`;
        throw new UsherError('INVALID_ARGUMENT', message, { field: 'request' });
      }
    };
  }

  encode(typeName: string, message: object): Buffer {
    return this.root.lookupType(typeName).encode(message).finish() as Buffer;
  }
}
