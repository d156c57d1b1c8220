/** The spellings that Go accepts, since settings are shared with Agones. */
export const parseBoolean = (text: string): boolean | undefined =>
  /^(?:1|t|true)$/i.test(text) ? true : /^(?:0|f|false)$/i.test(text) ? false : undefined;
