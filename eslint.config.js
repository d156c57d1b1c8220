import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// Imports point one way: a folder may use only those before it. docs/architecture.md says what each is for.
const LAYERS = [
  'protocol',
  'routing',
  'remote',
  'base',
  'model',
  'ledger',
  'input',
  'store',
  'net',
  'allocator',
  'clusters',
  'demand',
  'api',
  'sdk',
  'issuer',
  'join',
  'check',
  'dev',
  'app',
  'testing',
  'cli',
];
const REMOTE_LAYERS = ['codec', 'pods'];

const importsOf = (folder, ...later) => ({
  files: [`src/${folder}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          { regex: `^#client|^(\\.\\./)+(${later.flat().join('|') || '$'})`, message: `${folder} is a lower layer.` },
        ],
      },
    ],
  },
});
const after = (layers, layer) => layers.slice(layers.indexOf(layer) + 1).map((name) => `${name}/`);
const layering = [
  ...LAYERS.map((layer) => importsOf(layer, after(LAYERS, layer))),
  ...REMOTE_LAYERS.map((layer) =>
    importsOf(`remote/${layer}`, after(REMOTE_LAYERS, layer), after(LAYERS, 'remote'), '[\\w-]+\\.js'),
  ),
];

const processRules = {
  files: ['src/**'],
  ignores: ['src/{app,cli}/**'],
  rules: {
    'no-restricted-properties': [
      'error',
      ...['env', 'exit'].map((property) => ({ object: 'process', property, message: 'Only app/ and cli/ do this.' })),
    ],
  },
};

const timeFromOutside = {
  files: [
    'src/{model,ledger,allocator/lapses}/**',
    'src/allocator/{keys/key-state,write/write-state,watch/breaks}.ts',
    'src/routing/{route,attempt-marks}.ts',
  ],
  rules: {
    'no-restricted-globals': [
      'error',
      ...['performance', 'setTimeout', 'setInterval'].map((name) => ({ name, message: 'Take time from outside.' })),
    ],
  },
};

const oneGuard = {
  files: ['src/{model,ledger,allocator,clusters,demand,api}/**'],
  ignores: ['src/ledger/shutdown-guard.ts'],
  rules: {
    'no-restricted-syntax': [
      'error',
      {
        selector: "Property[key.name='state'] > Literal[value='Shutdown']",
        message: 'Only the guard may end a server.',
      },
    ],
  },
};

export default [
  { ignores: ['**/dist/', '**/generated/', '.tools/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
  ...tseslint.configs.strictTypeChecked.map((config) => ({ ...config, files: ['**/*.ts'] })),
  {
    files: ['**/*.ts'],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      '@typescript-eslint/restrict-template-expressions': ['error', { allowNumber: true }],
      '@typescript-eslint/no-unused-vars': ['error', { ignoreRestSiblings: true }],
    },
  },
  ...layering,
  timeFromOutside,
  processRules,
  oneGuard,
];
