// For `node --require`. The stock SDK dials "localhost", for which gRPC also asks DNS for a TXT record.
const dns = require('node:dns');

for (const resolver of [dns, dns.promises]) resolver.setServers([process.env.TEST_DNS_SERVER]);
