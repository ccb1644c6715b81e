// The part of tree-sitter's grammar language that grammar.js uses.

type Rule = string | RegExp | { type: string };
type Rules = Record<string, Rule>;

declare function grammar(definition: {
  name: string;
  word: ($: Rules) => Rule;
  extras: ($: Rules) => Rule[];
  externals: ($: Rules) => Rule[];
  conflicts: ($: Rules) => Rule[][];
  reserved: Record<string, ($: Rules) => Rule[]>;
  rules: Record<string, ($: Rules) => Rule>;
}): unknown;
declare function alias(rule: Rule, name: Rule): Rule;
declare function choice(...rules: Rule[]): Rule;
declare function field(name: string, rule: Rule): Rule;
declare function optional(rule: Rule): Rule;
declare function prec(level: number, rule: Rule): Rule;
declare function repeat(rule: Rule): Rule;
declare function repeat1(rule: Rule): Rule;
declare function seq(...rules: Rule[]): Rule;
declare const token: { immediate(rule: Rule): Rule };
