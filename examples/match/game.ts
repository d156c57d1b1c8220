// A game server on the stock Agones SDK. It knows nothing of Usher. Players connect over TCP, send their name, and say "gg" to end the match.
import { once } from 'node:events';
import { createServer, type Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { setTimeout as sleep } from 'node:timers/promises';
import sdkModule from '@google-cloud/agones-sdk';

// The SDK's own types lack `beta`, and describe a default export where there is a plain one.
type Sdk = sdkModule.default & { beta: { deleteListValue(list: string, value: string): Promise<unknown> } };
const AgonesSDK = sdkModule as unknown as new () => Sdk;

const LOADING_MS = 1000;

const sdk = new AgonesSDK();
let map: string | undefined;

function quit(error: unknown): never {
  console.error(error);
  process.exit(1);
}

async function load(match: string): Promise<void> {
  console.log(`loading ${map ?? ''}`);
  await sleep(LOADING_MS);
  await sdk.setLabel('loaded', match);
}

async function serve(socket: Socket): Promise<void> {
  let name: string | undefined;
  for await (const line of createInterface({ input: socket })) {
    if (name === undefined) {
      // This confirms the player's seat, and fails for anyone who has none.
      await sdk.beta.deleteListValue('expected', (name = line));
      console.log(`${name} has joined`);
      socket.write(`Welcome to ${map ?? ''}, ${name}.\n`);
    } else if (line === 'gg') {
      console.log('the match is over');
      await sdk.shutdown();
    }
  }
}

const server = createServer((socket) => {
  serve(socket.on('error', () => undefined)).catch(() => socket.end('You have no seat here.\n'));
});
// In a Pod, this would be the containerPort on every interface.
await once(server.listen(Number(process.env.PORT ?? 7654), '127.0.0.1'), 'listening');

await sdk.connect();
setInterval(() => {
  sdk.health(quit);
}, 2000);
sdk.watchGameServer(({ objectMeta }) => {
  if (map !== undefined) return;
  map = new Map(objectMeta.annotationsMap).get('map');
  if (map !== undefined) load(new Map(objectMeta.labelsMap).get('match') ?? '').catch(quit);
}, quit);
await sdk.ready();
