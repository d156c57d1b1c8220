// The Go client's messages. A Go program can register a protobuf name only once, so these get names that neither Agones'
// package nor a user's own stubs have. Those names never cross the wire.
import { execFileSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import os from 'node:os';
import path from 'node:path';
import { NAMED_CALLS } from '../../dist/protocol/calls.js';
import { findTool } from '../tools.js';
import { loadProtos, methodOf, ROOT } from './protos.js';

const PACKAGE = 'usher.goclient';
const FILE = 'usher/goclient/messages.proto';

const messagesIn = (file) =>
  readFileSync(path.join(ROOT, 'proto', file), 'utf8')
    .replace(/^[^]*?^service [^]*?^}/m, '')
    .replace(/\ballocation\.(?=[A-Z])/g, '');

export function goStubs() {
  const protos = loadProtos();
  const methods = [...NAMED_CALLS, 'GiveBack'].map((call) => methodOf(protos, call));
  const types = methods.flatMap((each) => [each.resolvedRequestType, each.resolvedResponseType]);
  const dir = mkdtempSync(path.join(os.tmpdir(), 'usher-stubs-'));
  try {
    mkdirSync(path.dirname(path.join(dir, FILE)), { recursive: true });
    const head = `syntax = "proto3"; package ${PACKAGE}; import "google/protobuf/wrappers.proto"; option go_package = "./;usher";`;
    writeFileSync(
      path.join(dir, FILE),
      head + ['allocation/allocation.proto', 'usher/v1/usher.proto'].map(messagesIn).join(''),
    );
    const template = { version: 'v2', plugins: [{ local: findTool('protoc-gen-go'), out: '.' }] };
    const wanted = types.flatMap(({ name }) => ['--type', `${PACKAGE}.${name}`]);
    execFileSync(
      path.join(ROOT, 'node_modules/.bin/buf'),
      ['generate', '--template', JSON.stringify(template), ...wanted],
      { cwd: dir },
    );
    return readFileSync(path.join(dir, 'messages.pb.go'), 'utf8');
  } finally {
    rmSync(dir, { recursive: true });
  }
}
