/** Spaces and invisible marks that text picks up on its way through a web page or a chat. */
const ODD_SPACE = /(?! )[\p{Zs}\u200b\u2060]/u;

/** Names such a character, to follow a syntax error's message. YAML takes it for a letter. */
export function oddSpaceHint(text: string): string {
  const found = ODD_SPACE.exec(text);
  if (!found) return '';
  const code = found[0].charCodeAt(0).toString(16).toUpperCase().padStart(4, '0');
  const name = code === '00A0' ? 'a no-break space' : 'an unusual space';
  return `; line ${text.slice(0, found.index).split('\n').length} has ${name} (U+${code}), so type a plain one there`;
}
