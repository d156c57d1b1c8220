/** Gathers the fields that have no effect into few lines: one for each reason, shared by objects that are alike. */
export class UnusedFields {
  private readonly byObject = new Map<string, Map<string, string[]>>();

  add(object: string, path: string, why: string): void {
    const reasons = this.byObject.get(object) ?? new Map<string, string[]>();
    this.byObject.set(object, reasons.set(why, [...(reasons.get(why) ?? []), path]));
  }

  lines(): string[] {
    const byText = new Map<string, string[]>();
    for (const [object, reasons] of this.byObject) {
      for (const [why, paths] of reasons) {
        const text = `${paths.join(', ')} (${why})`;
        const objects = byText.get(text) ?? [];
        objects.push(object);
        byText.set(text, objects);
      }
    }
    return Array.from(byText, ([text, objects]) => {
      const more = objects.length > 3 ? ` and ${objects.length - 3} more` : '';
      return `${objects.slice(0, 3).join(', ')}${more}: ${text}`;
    });
  }
}
