import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { findTool } from '../../scripts/tools.js';
import { writeFiles } from './processes.js';

export const CA = ['basicConstraints=critical,CA:TRUE', 'keyUsage=keyCertSign'];

/** A certificate made by OpenSSL, with an ECDSA key unless `rsa`. Without an issuer it is self-signed. */
export function certificate(subject, { issuer, extensions = [], rsa = false, flags = [] } = {}) {
  const cwd = writeFiles({
    config: '[req]\ndistinguished_name=dn\n[dn]\n',
    ...(issuer && { 'ca.crt': issuer.cert, 'ca.key': issuer.key }),
  });
  const args = [
    ...'req -x509 -config config -noenc -days 2 -keyout key -out cert -newkey'.split(' '),
    ...(rsa ? ['rsa:2048'] : ['ec', '-pkeyopt', 'ec_paramgen_curve:P-256']),
    ...(issuer ? ['-CA', 'ca.crt', '-CAkey', 'ca.key'] : []),
    ...extensions.flatMap((extension) => ['-addext', extension]),
  ];
  execFileSync(findTool('openssl'), [...args, '-subj', subject, ...flags], { cwd, stdio: 'pipe' });
  return { cert: fs.readFileSync(`${cwd}/cert`, 'utf8'), key: fs.readFileSync(`${cwd}/key`, 'utf8') };
}
