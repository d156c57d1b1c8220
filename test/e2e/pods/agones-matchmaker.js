// A matchmaker that knows only Agones: one GameServerAllocation, with no key. It prints the server's name, and then waits.
import fs from 'node:fs';
import https from 'node:https';

const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port, FLEET } = process.env;
const account = (file) => fs.readFileSync(`/var/run/secrets/kubernetes.io/serviceaccount/${file}`, 'utf8');
const path = `/apis/allocation.agones.dev/v1/namespaces/${account('namespace')}/gameserverallocations`;
const headers = { authorization: `Bearer ${account('token')}`, 'content-type': 'application/json' };
const spec = { selectors: [{ matchLabels: { 'agones.dev/fleet': FLEET } }] };

https
  .request({ host, port, path, method: 'POST', headers, ca: account('ca.crt') }, async (reply) => {
    const answer = JSON.parse(Buffer.concat(await reply.toArray()));
    console.log(answer.status.gameServerName ?? answer);
  })
  .end(JSON.stringify({ apiVersion: 'allocation.agones.dev/v1', kind: 'GameServerAllocation', spec }));
setTimeout(() => {}, 3_600_000);
