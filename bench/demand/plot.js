// A launch spike as an SVG: a column for each start-up time, and a row for calls, spare servers and failed calls.
import { coloured, COLOURS, heading, panel, picture } from '../plot.js';
import { play } from './model.js';
import { bestBuffer, bufferPolicy, describeBuffer, usherPolicy } from './policies.js';
import { gameOf, SCENARIOS, spikeAt } from './scenarios.js';

const [USHER, BUFFER] = COLOURS;
const CALLS = '#555';
const POINT_EVERY_SECONDS = 20;
const TICKS = ['0 min', '60 min', '120 min'];

export function plotSpike(startUps, replicas, seed) {
  const { seconds } = SCENARIOS.spike;
  const rates = Array.from({ length: seconds / POINT_EVERY_SECONDS }, (_, at) => spikeAt(at * POINT_EVERY_SECONDS));
  const columns = startUps.flatMap((startUpSeconds, column) => {
    const game = gameOf('spike', startUpSeconds, seed);
    const { buffer } = bestBuffer(game, play(game, usherPolicy({ replicas, seed })));
    const traces = [usherPolicy({ replicas, seed }), bufferPolicy(buffer)].map((policy) => {
      const trace = [];
      play(game, policy, (second) => trace.push(second));
      return trace.filter((_, at) => at % POINT_EVERY_SECONDS === 0);
    });
    const both = (figure) => [USHER, BUFFER].map((colour, at) => [traces[at].map((each) => each[figure]), colour]);
    const legend = `${coloured('Usher', USHER)} and ${coloured(`a Buffer of ${describeBuffer(buffer)}`, BUFFER)}`;
    return [
      heading(column, `${startUpSeconds} s to start: ${legend}`),
      ...panel(column, 0, 'Calls a second', TICKS, [[rates, CALLS]]),
      ...panel(column, 1, 'Servers that are Ready or starting', TICKS, both('spare')),
      ...panel(column, 2, 'Failed calls so far', TICKS, both('failed')),
    ];
  });
  return picture(startUps.length, 3, columns);
}
