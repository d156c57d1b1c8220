import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// Imports point one way: a folder may use only those before it. docs/architecture.md says what each is for.
const SERVER_LAYERS = [
  'base',
  'model',
  'ledger',
  'input',
  'store',
  'net',
  'allocator',
  'clusters',
  'policies',
  'cluster-set',
  'demand',
  'api',
  'sdk',
  'issuer',
  'dev',
  'app',
  'testing',
  'cli',
];
const CLIENT_LAYERS = ['shared', 'codec', 'pods', 'clusters'];

const CLIENT_INTERNALS = {
  regex: '^#client/(?!shared/|generated/|peers$)',
  message: 'The server may import only the client itself, peers.ts, its shared/ folder and its generated types.',
};

const layering = (root, layers, ...more) =>
  layers.map((layer, index) => {
    const later = [...layers.slice(index + 1).map((name) => `${name}/`), 'client\\.js', 'index\\.js'];
    const upwards = { regex: `^(\\.\\./)+(${later.join('|')})`, message: `${layer} is a lower layer.` };
    return {
      files: [`${root}/${layer}/**`],
      rules: { 'no-restricted-imports': ['error', { patterns: [upwards, ...more] }] },
    };
  });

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
    'clients/typescript/src/shared/failover/{route,attempt-marks}.ts',
  ],
  rules: {
    'no-restricted-globals': [
      'error',
      ...['performance', 'setTimeout', 'setInterval'].map((name) => ({ name, message: 'Take time from outside.' })),
    ],
  },
};

const oneGuard = {
  files: ['src/{model,ledger,allocator,clusters,policies,cluster-set,demand,api}/**'],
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
  ...layering('src', SERVER_LAYERS, CLIENT_INTERNALS),
  ...layering('clients/typescript/src', CLIENT_LAYERS),
  timeFromOutside,
  processRules,
  oneGuard,
];
