import js from '@eslint/js';
import globals from 'globals';
import tseslint from 'typescript-eslint';

// Imports point one way: a folder may use only those before it.
const LAYERS = [
  'allocation',
  'input',
  'inventory',
  'store',
  'allocator',
  'memory',
  'kubernetes',
  'tls',
  'transport',
  'multicluster',
  'server',
  'agent',
  'relay',
  'games',
  'telemetry',
  'cli',
  'testing',
];

const layering = LAYERS.slice(0, -1).map((layer, index) => ({
  files: [`src/${layer}/**`],
  rules: {
    'no-restricted-imports': [
      'error',
      {
        patterns: [
          { regex: `^(\\.\\./)+(${LAYERS.slice(index + 1).join('|')})/`, message: `${layer} is a lower layer.` },
        ],
      },
    ],
  },
}));

const processRules = {
  files: ['src/**'],
  ignores: ['src/cli/**'],
  rules: {
    'no-restricted-properties': [
      'error',
      ...['env', 'exit'].map((property) => ({ object: 'process', property, message: 'Only cli/ may do this.' })),
    ],
  },
};

const oneGuard = {
  files: ['src/{allocation,allocator,multicluster,server}/**'],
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
  processRules,
  oneGuard,
];
