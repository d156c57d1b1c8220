import fs from 'node:fs';
import path from 'node:path';
import { describe, expect, it } from 'vitest';
import * as client from '#client';
import { OPTION_RULES } from '../../dist/protocol/call-options.js';
import { ISSUER_SETTINGS } from '../../dist/app/settings/issuer-settings.js';
import { AGENT_SETTINGS, RELAY_SETTINGS } from '../../dist/app/settings/sdk-settings.js';
import { SERVE_SETTINGS } from '../../dist/app/settings/server-settings.js';
import { ROOT } from '../support/processes.js';

const read = (file) => fs.readFileSync(path.resolve(ROOT, file), 'utf8');
const PAGES = [
  'README.md',
  'CHANGELOG.md',
  'CONTRIBUTING.md',
  'SECURITY.md',
  'clients/typescript/README.md',
  ...fs.readdirSync(path.join(ROOT, 'docs')).map((name) => `docs/${name}`),
];

describe('the docs', () => {
  it.each(
    Object.entries({ serve: SERVE_SETTINGS, issuer: ISSUER_SETTINGS, agent: AGENT_SETTINGS, relay: RELAY_SETTINGS }),
  )('give every setting of usher %s, with its default', (command, settings) => {
    const section = read('docs/settings.md').split(`## usher ${command}`)[1].split('\n## ')[0];
    const quoted = (cell) => Array.from(cell.matchAll(/`([^`]+)`/g), ([, text]) => text);
    const documented = new Map();
    for (const [, names, defaults] of section.matchAll(/^\| (`[^|]+)\|([^|]*)\|/gm)) {
      for (const [index, name] of quoted(names).entries()) documented.set(name, quoted(defaults)[index] ?? '');
    }
    const names = Object.keys(settings);
    expect(Object.fromEntries(names.map((name) => [name, documented.get(name)]))).toEqual(
      Object.fromEntries(names.map((name) => [name, settings[name].default ?? ''])),
    );
  });

  it("give every call option's header", () => {
    const text = read('docs/api.md') + read('docs/protocol.md');
    expect(OPTION_RULES.filter(([, { header }]) => !text.includes(`| \`${header}\``))).toEqual([]);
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
