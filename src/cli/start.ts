import { catchContainerStop, catchSignals } from './signals.js';

catchSignals({ isService: ['serve', 'dev', 'agent', 'issuer', 'relay'].includes(process.argv[2] ?? '') });
if (['agent', 'relay'].includes(process.argv[2] ?? '')) void catchContainerStop();
void import('./program.js');
