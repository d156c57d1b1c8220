// Line charts as SVG, in a grid of panels.
const [WIDTH, HEIGHT, LEFT, TOP, GAP] = [330, 110, 50, 46, 52];
export const COLOURS = ['#0072b2', '#d55e00', '#009e73', '#cc79a7'];

const text = (x, y, words, more = '') => `<text x="${x}" y="${y}" ${more}>${words}</text>`;
const leftOf = (column) => LEFT + column * (WIDTH + LEFT + 10);

export const coloured = (words, colour) => `<tspan fill="${colour}">${words}</tspan>`;
export const heading = (column, words) => text(leftOf(column), 18, words, 'font-weight="bold"');

/** `lines` are pairs of values and a colour. Values and `ticks` are spread evenly over the width. */
export function panel(column, row, title, ticks, lines) {
  const top = Math.ceil(Math.max(1, ...lines.flatMap(([values]) => values)));
  const xOf = (at, { length }) => ((at / (length - 1)) * WIDTH).toFixed(1);
  const pathOf = (values) => values.map((value, at) => `${xOf(at, values)},${(HEIGHT * (1 - value / top)).toFixed(1)}`);
  return [
    `<g transform="translate(${leftOf(column)} ${TOP + row * (HEIGHT + GAP)})">`,
    text(0, -8, title),
    `<path d="M0 0V${HEIGHT}H${WIDTH}" fill="none" stroke="#999"/>`,
    text(-5, 8, top, 'text-anchor="end"'),
    text(-5, HEIGHT, 0, 'text-anchor="end"'),
    ...ticks.map((tick, at) => text(xOf(at, ticks), HEIGHT + 15, tick, 'text-anchor="middle"')),
    ...lines.map(
      ([values, colour]) =>
        `<polyline points="${pathOf(values).join(' ')}" fill="none" stroke="${colour}" stroke-width="1.5"/>`,
    ),
    '</g>',
  ];
}

export function picture(columns, rows, parts) {
  const size = `viewBox="0 0 ${leftOf(columns) - LEFT + 20} ${TOP + rows * (HEIGHT + GAP) - 24}"`;
  const head = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="11">`;
  return [head, '<rect width="100%" height="100%" fill="#fff"/>', ...parts, '</svg>', ''].join('\n');
}
