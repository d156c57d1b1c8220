// A launch spike as an SVG: a column for each start-up time, and a row for calls, spare servers and failed calls.
import { callsOf, play } from './model.js';
import { bufferPolicy, describeBuffer, usherPolicy } from './policies.js';
import { contest, SCENARIOS } from './scenarios.js';

const [WIDTH, HEIGHT, LEFT, TOP, GAP] = [330, 110, 50, 46, 52];
const [USHER, BUFFER, CALLS] = ['#0072b2', '#d55e00', '#555'];
const POINT_EVERY_SECONDS = 20;

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;

function panel(column, row, title, lines) {
  const top = Math.ceil(Math.max(...lines.flatMap(([values]) => values)));
  const pathOf = (values) =>
    values.map(
      (value, at) => `${((at / values.length) * WIDTH).toFixed(1)},${(HEIGHT * (1 - value / top)).toFixed(1)}`,
    );
  return [
    `<g transform="translate(${LEFT + column * (WIDTH + LEFT + 10)} ${TOP + row * (HEIGHT + GAP)})">`,
    text(0, -8, title),
    `<path d="M0 0V${HEIGHT}H${WIDTH}" fill="none" stroke="#999"/>`,
    text(-5, 8, top, 'text-anchor="end"'),
    text(-5, HEIGHT, 0, 'text-anchor="end"'),
    ...[0, 60, 120].map((minutes) =>
      text((minutes / 120) * WIDTH, HEIGHT + 15, `${minutes} min`, 'text-anchor="middle"'),
    ),
    ...lines.map(
      ([values, colour]) =>
        `<polyline points="${pathOf(values).join(' ')}" fill="none" stroke="${colour}" stroke-width="1.5"/>`,
    ),
    '</g>',
  ];
}

export function plotSpike(startUps, replicas, seed) {
  const { seconds, rateAt } = SCENARIOS.spike;
  const rates = Array.from({ length: seconds / POINT_EVERY_SECONDS }, (_, at) => rateAt(at * POINT_EVERY_SECONDS));
  const columns = startUps.flatMap((startUpSeconds, column) => {
    const { buffer } = contest({ scenario: 'spike', startUpSeconds, replicas, seed }).buffer;
    const traces = [usherPolicy(replicas, seed), bufferPolicy(buffer)].map((policy) => {
      const trace = [];
      play(callsOf(SCENARIOS.spike, seed), startUpSeconds, seed, policy, (second) => trace.push(second));
      return trace.filter((_, at) => at % POINT_EVERY_SECONDS === 0);
    });
    const both = (figure) => [USHER, BUFFER].map((colour, at) => [traces[at].map((each) => each[figure]), colour]);
    const legend = `<tspan fill="${USHER}">Usher</tspan> and <tspan fill="${BUFFER}">a Buffer of ${describeBuffer(buffer)}</tspan>`;
    return [
      text(LEFT + column * (WIDTH + LEFT + 10), 18, `${startUpSeconds} s to start: ${legend}`, 'font-weight="bold"'),
      ...panel(column, 0, 'Calls a second', [[rates, CALLS]]),
      ...panel(column, 1, 'Servers that are Ready or starting', both('spare')),
      ...panel(column, 2, 'Failed calls so far', both('failed')),
    ];
  });
  const size = `viewBox="0 0 ${startUps.length * (WIDTH + LEFT + 10) + 20} ${TOP + 3 * (HEIGHT + GAP) - 24}"`;
  const head = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="11">`;
  return [head, '<rect width="100%" height="100%" fill="#fff"/>', ...columns, '</svg>', ''].join('\n');
}
