import http from 'node:http';
import https from 'node:https';

/** Resolves, never rejects. A transport failure has status 0. */
export function send(url, { body, ...options } = {}) {
  return new Promise((resolve) => {
    const failed = (error) => resolve({ status: 0, text: error.message });
    const method = body === undefined ? 'GET' : 'POST';
    const answered = (reply) =>
      reply.toArray().then((chunks) => {
        const text = Buffer.concat(chunks).toString();
        resolve({
          status: reply.statusCode,
          headers: reply.headers,
          text,
          get json() {
            return JSON.parse(text);
          },
        });
      }, failed);
    (url.startsWith('https') ? https : http)
      .request(url, { method, agent: false, ...options }, answered)
      .on('error', failed)
      .end(typeof body === 'object' && !Buffer.isBuffer(body) ? JSON.stringify(body) : body);
  });
}

/** The sum of a Prometheus page's samples that have this name and contain every given label text. */
export function sumMetric(page, name, ...labels) {
  const lines = page.split('\n').filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `));
  const wanted = lines.filter((line) => labels.every((label) => line.includes(label)));
  return wanted.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
