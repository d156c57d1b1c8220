// A program that a game's guard runs once `usher dev` has died.
import { signalSession } from './session.js';

signalSession(Number(process.argv[2]), 'SIGKILL');
