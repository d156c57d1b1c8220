import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import * as client from '#client';
import { OPTION_RULES } from '../../dist/protocol/call-options.js';
import { ROOT } from '../support/processes.js';

const read = (file) => fs.readFileSync(path.resolve(ROOT, file), 'utf8');
const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'SECURITY.md',
  'clients/typescript/README.md',
  'clients/go/README.md',
  'examples/stock-grpc-go/README.md',
  'src/testing/README.md',
  ...fs.readdirSync(path.join(ROOT, 'docs')).map((name) => `docs/${name}`),
];

describe('the docs', () => {
  it('keep the manual within 24,000 words', () => {
    const manual = PAGES.filter((page) => /^(?:README|docs\/)/.test(page) && page.endsWith('.md'));
    expect(manual.map(read).join(' ').match(/\S+/g).length).toBeLessThanOrEqual(24_000);
  });

  it('are named rightly by the source and the chart', () => {
    const files = ['src', 'charts', 'proto', 'clients/go'].flatMap((folder) =>
      fs.readdirSync(path.join(ROOT, folder), { recursive: true }).map((name) => path.join(folder, name)),
    );
    const named = files.flatMap((file) => (/\.\w+$/.test(file) && read(file).match(/docs\/[\w-]+\.md/g)) || []);
    expect(named).toContain('docs/install.md');
    expect(named.filter((page) => !PAGES.includes(page))).toEqual([]);
  });

  it("give every call option's header", () => {
    const text = read('docs/api.md') + read('docs/protocol.md');
    expect(OPTION_RULES.filter(([, { header }]) => !text.includes(`- \`${header}\`:`))).toEqual([]);
  });

  it('give every export and method of the client', () => {
    const declared = read('dist/remote/client.d.ts').matchAll(/^ {4}(?:get )?(?!constructor)(\w+)\(/gm);
    const names = [
      ...Object.keys(client).filter((name) => /^[a-z]/.test(name)),
      ...Array.from(declared, ([, name]) => name),
    ];
    expect(names).toContain('release');
    expect(names.filter((name) => !new RegExp(`\`${name}[(\`]`).test(read('clients/typescript/README.md')))).toEqual(
      [],
    );
  });

  it('link only to files and headings that exist', () => {
    const anchorsIn = (text) =>
      Array.from(text.toLowerCase().matchAll(/^#+ (.*)/gm), ([, title]) =>
        title.replace(/[^\w -]/g, '').replaceAll(' ', '-'),
      );
    for (const page of PAGES) {
      for (const [link, file, anchor] of read(page).matchAll(/\]\(([^):#]*)(?:#([^)]+))?\)/g)) {
        const target = file ? path.resolve(ROOT, path.dirname(page), file) : path.join(ROOT, page);
        expect(fs.existsSync(target), `${page} ${link}`).toBe(true);
        if (anchor) expect(anchorsIn(read(target)), `${page} ${link}`).toContain(anchor);
      }
    }
  });
});
