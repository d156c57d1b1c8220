// Runs the commands of a page of the docs, as they stand there.
import fs from 'node:fs';
import path from 'node:path';
import { findTool } from '../../../scripts/tools.js';
import { ROOT, succeed } from '../../support/processes.js';
import { flags } from './cluster.js';

/** The shell blocks in the numbered steps below a heading. */
export function stepsUnder(page, heading) {
  const text = fs.readFileSync(path.join(ROOT, 'docs', page), 'utf8');
  const [section] = text.split(`# ${heading}\n`)[1].split(/^#/m);
  return Array.from(section.matchAll(/^ {3}```sh\n([^]*?)^ {3}```/gm), ([, block]) => block.replace(/^ {3}/gm, ''));
}

/** `tool` is the Helm that `helm` stands for. */
export function runStep(step, tool, variables) {
  const prelude = `
    kubectl() { "$KUBECTL" \${CONTEXT:+--context "$CONTEXT"} "$@"; }
    helm() { "$HELM" \${CONTEXT:+--kube-context "$CONTEXT"} "$@"; }
  `;
  const tools = { KUBECTL: findTool('kubectl'), HELM: findTool(tool), CONTEXT: flags.context ?? '' };
  return succeed('bash', ['-euo', 'pipefail', '-c', prelude + step], {
    env: { ...process.env, ...tools, ...variables },
  });
}
