// Sets up Wine and Windows' Node.js. The workarounds here are for faults of Wine 8, and not of Usher.
import { execFileSync, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { onPath, TOOLS_DIR } from '../../scripts/tools.js';

export const WINDOWS_DIR = path.join(TOOLS_DIR, 'windows');
const WINE = ['/usr/lib/wine/wine64', ...onPath('wine64'), ...onPath('wine')].find(fs.existsSync);
const [PREFIX, NODE_DIR] = ['prefix', 'node'].map((name) => path.join(WINDOWS_DIR, name));
const NO_KEEPALIVE = path.join(import.meta.dirname, 'no-keepalive.cjs');

export const WINE_NODE = [WINE, path.join(NODE_DIR, 'node.exe')];
export const WINE_ENV = {
  PATH: process.env.PATH,
  HOME: WINDOWS_DIR,
  WINEPREFIX: PREFIX,
  WINEDEBUG: '-all',
  WINEPATH: `Z:${NODE_DIR}`,
  // Wine would offer to download the first two.
  WINEDLLOVERRIDES: 'mscoree,mshtml,winemenubuilder.exe=',
  NODE_OPTIONS: `--require "Z:${NO_KEEPALIVE}"`,
};

/** Go and Rust programs get random bytes from ProcessPrng. This DLL has no code, and forwards that to RtlGenRandom. */
function forwardingDll() {
  const [PAGE, SIGNATURE, OPTIONAL, SECTION] = [0x1000, 0x40, 0x58, 0x148];
  const file = Buffer.alloc(2 * PAGE);
  const [dllName, symbol, target] = [0x40, 0x60, 0x80].map((offset) => PAGE + offset);
  const [functions, names, ordinals] = [0x28, 0x2c, 0x30].map((offset) => PAGE + offset);
  const texts = {
    0: 'MZ',
    [SIGNATURE]: 'PE',
    [SECTION]: '.edata',
    [dllName]: 'bcryptprimitives.dll',
    [symbol]: 'ProcessPrng',
    [target]: 'advapi32.SystemFunction036',
  };
  for (const [at, text] of Object.entries(texts)) file.write(text, Number(at));
  const words = (at, ...values) => values.forEach((value, index) => file.writeUInt32LE(value, at + 4 * index));
  words(0x3c, SIGNATURE);
  // For amd64, with one section; and a DLL, whose optional header has 240 bytes.
  words(SIGNATURE + 4, 0x1_8664, 0, 0, 0, 0x2022_00f0);
  words(OPTIONAL, 0x20b);
  // Its address, alignments, versions, sizes and subsystem.
  words(OPTIONAL + 24, 0x8000_0000, 1, PAGE, PAGE, 6, 0, 6, 0, file.length, PAGE, 0, 0x160_0003);
  words(OPTIONAL + 108, 16, PAGE, PAGE);
  words(SECTION + 8, PAGE, PAGE, PAGE, PAGE, 0, 0, 0, 0x4000_0040);
  words(PAGE + 12, dllName, 1, 1, 1, functions, names, ordinals, target, symbol);
  return file;
}

export function setUpWine() {
  const [conda] = ['micromamba', 'mamba'].flatMap(onPath);
  if (!WINE || !conda)
    throw new Error('This needs Wine and micromamba. On Debian: apt-get install --no-install-recommends wine wine64');
  if (!fs.existsSync(WINE_NODE[1])) {
    const from = ['--platform', 'win-64', '--override-channels', '--channel', 'conda-forge'];
    execFileSync(conda, ['create', '--yes', '--quiet', '--prefix', NODE_DIR, ...from, 'nodejs=20'], {
      stdio: 'inherit',
    });
  }
  const dll = path.join(PREFIX, 'drive_c/windows/system32/bcryptprimitives.dll');
  if (fs.existsSync(dll)) return;
  execFileSync(WINE, ['winecfg', '-v', 'win10'], { env: WINE_ENV, stdio: 'ignore' });
  if (!fs.existsSync(dll)) fs.writeFileSync(dll, forwardingDll());
}

/** Ends every process of this prefix. */
export const stopWine = () => spawnSync('wineserver', ['--kill'], { env: WINE_ENV, stdio: 'ignore' });
