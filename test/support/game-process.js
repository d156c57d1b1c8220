// A game on the unmodified Agones SDK, which its parent drives by message.
import AgonesSDK from '@google-cloud/agones-sdk';

const sdk = new AgonesSDK();
let pinger;
const own = {
  watch: () =>
    sdk.watchGameServer(
      (server) => process.send({ server }),
      (error) => process.send({ streamError: error.message }),
    ),
  startPings: () =>
    void (pinger = setInterval(() => sdk.health((error) => process.send({ streamError: error.message })), 200)),
  stopPings: () => clearInterval(pinger),
};

process.on('message', async ({ id, method, args }) => {
  const target = [own, sdk, sdk.beta].find((each) => method in each);
  try {
    process.send({ id, result: await target[method](...args) });
  } catch (error) {
    process.send({ id, result: { code: error.code, message: error.details } });
  }
});
